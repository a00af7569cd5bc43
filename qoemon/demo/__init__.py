"""A simulated meeting with real video, for `qoemon demo`."""
