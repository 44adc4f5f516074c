"""The query stage: text in, places out."""
