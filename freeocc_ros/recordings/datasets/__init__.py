"""Dataset folders: image files, with intrinsics and poses in text files."""
