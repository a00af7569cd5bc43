"""Data sets, networks, fitting and evaluation for the picture model."""
