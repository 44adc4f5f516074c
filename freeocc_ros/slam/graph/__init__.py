"""The pose graph, its reference keyframes, and the back end that closes loops."""
