"""Who sends what to whom: tracks into streams, and streams into calls."""
