# Something that is no longer as it was.

std_msgs/Header header             # the map's frame, and when it was noticed
string change                      # appeared, vanished or moved
geometry_msgs/Point position       # the centre of its box; where it was, if it vanished
geometry_msgs/Vector3 size
string name                        # empty without semantics
geometry_msgs/Point[<=1] previous  # where it was, if it moved
