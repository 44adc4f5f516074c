"""What a robot drives by: the floor, the 2D grid and goals."""
