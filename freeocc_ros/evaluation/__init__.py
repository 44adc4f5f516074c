"""The FreeOcc paper's protocol: ground truth from labelled frames, alignment and scores."""
