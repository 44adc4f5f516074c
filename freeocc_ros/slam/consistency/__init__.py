"""Whether the poses, the depth and the intrinsics of an input belong together, and if not, why."""
