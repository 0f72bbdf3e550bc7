"""Dividing a data set so that related structures stay together."""
