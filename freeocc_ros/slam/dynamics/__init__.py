"""People and other things that move, found in the depth images."""
