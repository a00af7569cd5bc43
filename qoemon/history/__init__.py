"""Past and live calls: what is recorded of them, where it is kept, and how it is searched."""
