"""The occupancy stage: Gaussians in, voxels out."""
