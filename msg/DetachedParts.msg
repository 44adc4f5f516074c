# From gaussian to query: the parts that no loop has joined to the map, each in a frame of its own.

std_msgs/Header header    # the newest keyframe's stamp
StreamHeader stream
int64[] ids               # of all parts, changed or not
int64[] changed           # the id that each of `changes` belongs to
GaussianBlocks[] changes
