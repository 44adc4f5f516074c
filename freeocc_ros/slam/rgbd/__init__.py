"""The front end for a camera with depth."""
