"""The listener for browsers' statistics and LiveKit's webhooks, and the script for pages."""
