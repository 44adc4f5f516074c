"""Poses, and monocular depth, from the user's own install of DROID-SLAM."""
