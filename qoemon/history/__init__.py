"""Calls that last: what is recorded of them, where it is kept, and the story that it tells."""
