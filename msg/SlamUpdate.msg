# From slam to gaussian: submap poses, a keyframe, or both. They share a topic because their order matters.

std_msgs/Header header       # the map's frame; the keyframe's stamp, if there is one
StreamHeader stream
AnchoredPoses submap_poses   # new anchor poses, applied first; they are absolute, so they make up for lost ones
bool scaled true             # whether those submaps are now in metres
Keyframe[<=1] keyframe
