"""Tracks, streams and windows. Time is an argument."""
