"""Browsers' `getStats()`: `schema`, `dumps` and `rtcstats` read it, and `follower` makes inputs."""
