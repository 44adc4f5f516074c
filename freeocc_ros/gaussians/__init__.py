"""The gaussian stage, which owns the map."""
