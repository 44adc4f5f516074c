"""Registering one view to another: densely, and by features."""
