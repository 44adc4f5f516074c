"""Mapping from colour alone: dense depth by triangulation, and a tracker that needs no depth."""
