"""A few real calls over loopback, for `qoemon demo`."""
