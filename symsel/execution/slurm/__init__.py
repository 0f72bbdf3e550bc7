"""Carrying out a plan on a Slurm cluster, through submitit."""
