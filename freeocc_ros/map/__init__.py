"""The map's storage: one index of blocks, with named layers over its rows."""
