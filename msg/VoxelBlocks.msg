# The whole new content of B blocks of 8x8x8 voxels. Voxel (x, y, z) of block b is number 64x + 8y + z in it, and its
# lowest corner is at (8b + (x, y, z)) times voxel_size.

int8 UNKNOWN=-1
int8 FREE=0
int8 OCCUPIED=100

std_msgs/Header header  # the map's frame and the newest keyframe's stamp
uint64 sequence         # rises by one; after a gap, publish on `blocks_request` and wait for a snapshot
bool snapshot           # forget all earlier blocks: the whole map follows, from this message on
bool partial            # more blocks are due, so the copy is not yet whole
float64 voxel_size
int32[] blocks          # B x 3
int8[] states           # B x 512
uint8[] colours         # red, green and blue of each occupied voxel, in the order of `states`
