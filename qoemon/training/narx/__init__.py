"""Trains and evaluates the NARX."""
