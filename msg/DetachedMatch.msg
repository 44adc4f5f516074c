# One object in a detached part. It has no position, since nobody knows where that part lies.

int64 part
float64 score
geometry_msgs/Vector3 size  # of its box, along the part's own axes
builtin_interfaces/Time last_seen
