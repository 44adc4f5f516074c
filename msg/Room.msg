# A part of one storey that doorways set apart.

int32 id
string name
int32 storey                  # counted from the lowest
float64 area                  # of its floor, in square metres
geometry_msgs/Point position  # on its floor, far from the walls
int32[] neighbours            # the rooms that a doorway or a stair leads to
float32[] outline             # N x 2, round its floor; the last point is the first
