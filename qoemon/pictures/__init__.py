"""From RTP payloads to scored pictures, under a CPU budget."""
