"""What the Node module beside mediasoup posts."""
