# The tracker's share of a map, as four tables. Each keeps so many of its first rows, and those given here follow them.

uint32 kept_frames
float64[] stamps          # seconds
AnchoredPoses frames      # the path: every frame that had a pose

uint32 kept_keyframes
AnchoredPoses keyframes   # the pose graph's nodes

uint32 kept_edges
int64[] edges             # pairs of rows of the keyframes
float64[] information     # a row-major 6x6 for each, of a twist (rotation first) in the first keyframe's axes

uint32 kept_anchors
AnchoredPoses anchors     # of each submap, as the poses above assume them

int32[] view_sources      # for every keyframe, the row that had its view before, or -1 for the next of `views`
ReferenceView[] views

float64 fix_stamp         # one frame's pose in the map and by odometry, from which a restarted tracker goes on
float64[<=32] fix_poses   # map_from_camera and odom_from_camera, row-major, or nothing
