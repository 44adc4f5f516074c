"""Pictures of the map, and the map in Rerun."""
