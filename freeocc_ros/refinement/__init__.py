"""Anchored refinement: tunes how the Gaussians look, and leaves where they are and what they occupy alone."""
