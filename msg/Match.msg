# One object in the map.

std_msgs/Header header          # the map's frame, and when the object was last seen
int64 id                        # stays the same from answer to answer
float64 score                   # 0 to 1, comparable between queries
geometry_msgs/Point position
geometry_msgs/Vector3 size      # of its box, along the map's axes
uint32 voxels
bool has_goal
geometry_msgs/PoseStamped goal  # reachable, clear of obstacles and facing the object; NavigateToPose takes it as it is
