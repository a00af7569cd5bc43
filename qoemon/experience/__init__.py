"""What the viewer got: from packets, from counts or from the browser, whichever knows best."""
