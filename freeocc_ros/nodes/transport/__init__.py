"""The streams between the nodes."""
