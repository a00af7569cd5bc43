"""Janus: its events give the network's scores, and its forwarded video gives the picture's."""
