"""The slam stage: frames in, poses and keyframes out."""
