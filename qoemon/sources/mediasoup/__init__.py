"""mediasoup, by way of the Node module that its application loads."""
