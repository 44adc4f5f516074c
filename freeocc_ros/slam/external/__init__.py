"""The front end for poses from an outside SLAM or localiser."""
