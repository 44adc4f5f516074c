# A name, an object or a change, at its place in a part of the map.

string kind                   # a name: pose_name, object_name or room_name. Else: object, appeared or vanished.
int64 id                      # of the object, or -1
string text                   # the name
int64 part                    # 0 is the map
int64 submap                  # with which it moves
geometry_msgs/Point position
float64[<=1] yaw
geometry_msgs/Vector3 size    # of its box
float64 first_seen            # seconds
float64 last_seen
float64 noticed               # when a change was found
uint32 voxels
uint8[3] colour
float32[] feature             # its embedding, if it has one
