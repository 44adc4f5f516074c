"""Stored images to colour and metric depth on one undistorted pixel grid."""
