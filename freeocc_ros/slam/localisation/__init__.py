"""Finding and keeping the camera's pose in a saved map, by its surfaces and its old views."""
