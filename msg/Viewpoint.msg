# Where a view was taken, in a form that outlives pose corrections. Poses are row-major 4x4 matrices.

float64[16] pose         # map_from_camera, in optical axes, as known at the time
int64 submap             # the id of the keyframe that its submap hangs on
float64[16] anchor_pose  # that keyframe's map_from_camera, as known at the same time
int64 fragment           # 0 is the map; any other is a detached part, with a frame of its own
bool scaled true         # false while the unit of length is not known to be the metre
