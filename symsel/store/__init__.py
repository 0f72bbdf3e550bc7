"""The study folder. No other code knows its layout.

study.json                        the manifest
runs/<id>/checkpoint.npz          while it trains
runs/<id>/weights.safetensors
runs/<id>/outcome.npz             predictions on training, validation and the first test set
runs/<id>/training.json           written last, with the checksums of those two
runs/<id>/tests/<test>.npz        predictions on any other test set, by its digest
runs/<id>/scores/<key>-<test>.npz one criterion's scores with one test set
runs/<id>/failures/<step>.txt     why training or a criterion failed, until it is tried again
runs/<id>/job.json                the Slurm job that was last submitted for it
states/<lineage>/<epochs>.npz     with the wsd schedule, a training before its decay
slurm/<batch>/                    the data, scripts and logs of one submission
screen/                           a study of its own, whose runs are draws and hold only scores
format-1/                         a study of that format, which a later run has displaced
figures/                          drawn on request
"""

from symsel.store.access import MISSING_OR_DAMAGED
from symsel.store.records import REFERENCE, TRAINING
from symsel.store.run_folder import RunFolder
from symsel.store.study import DEFAULT_ROOT, Study

__all__ = ["DEFAULT_ROOT", "MISSING_OR_DAMAGED", "REFERENCE", "TRAINING", "RunFolder", "Study"]
