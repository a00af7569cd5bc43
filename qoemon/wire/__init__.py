"""Bytes to typed records. No state, no I/O."""
