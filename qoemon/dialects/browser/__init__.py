"""Browsers' `getStats()`: `schema` and `dumps` read samples, and `follower` makes inputs."""
