"""The ways in. Each feeds the same engine."""
