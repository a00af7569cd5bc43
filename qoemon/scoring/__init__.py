"""The models, and the features that they read."""
