"""Janus's events: `schema` reads a post, and `follower` makes inputs of it."""
