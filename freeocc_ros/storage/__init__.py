"""The map file and the exports."""
