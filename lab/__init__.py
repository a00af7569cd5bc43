"""Real browsers in real calls through Janus, over links that can be made bad."""
