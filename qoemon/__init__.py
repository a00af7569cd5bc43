"""Scores how each video call looks and sounds to the people in it."""
