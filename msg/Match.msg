# One object or room in the map.

std_msgs/Header header               # the map's frame, and when the object was last seen
int64 id                             # stays the same from answer to answer
float64 score                        # 0 to 1, comparable between queries
geometry_msgs/Point position
geometry_msgs/Vector3 size           # of its box, along the map's axes
uint32 voxels
bool has_goal
geometry_msgs/PoseStamped goal       # reachable, clear of obstacles and facing the object; NavigateToPose takes it as it is
string room                          # the name of the room that it is in; empty if it is in none
float64 distance                     # from the robot or the request's origin, level and straight; NaN if that is unknown
sensor_msgs/CompressedImage picture  # a JPEG of it; no data if the map holds none
