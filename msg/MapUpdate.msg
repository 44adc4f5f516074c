# From gaussian to whoever projects the map into voxels.

std_msgs/Header header  # the map's frame and the newest keyframe's stamp
StreamHeader stream
GaussianBlocks changes
