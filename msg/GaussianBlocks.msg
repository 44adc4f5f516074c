# The whole new content of B blocks of 8x8x8 voxels. Voxel i spans [i, i + 1) times voxel_size on each axis, and block
# b holds the voxels 8b to 8b + 7.

float64 voxel_size
bool complete          # whatever it does not name is gone
int32[] blocks         # B x 3, distinct
uint16[] counts        # B, how many Gaussians each holds
uint8[] splats         # the Gaussians, block after block, as the records below
uint64[] free          # B x 8, the voxels that were observed free: word x, bit 8y + z
float32[] trail        # x, y and z of further places where the camera has been
bool retraced          # the trail has moved, and `trail` is all of it
float64[<=3] position  # where the camera was last, or nothing
bool scaled true       # false while the unit of length is not known to be the metre

# A Gaussian is a little-endian record of 32 bytes. A sender may leave the last three as zeros.
#   at  0  float64    last_seen  stamp in seconds
#   at  8  int32      patch      its id in the feature table; -1 if untagged, -2 for a thing in motion
#   at 12  uint16[3]  position   from the block's lowest corner, in 1/8192 of a voxel
#   at 18  uint16[3]  spread     standard deviation along each axis, in the same unit
#   at 24  uint16     opacity    in 1/65535
#   at 26  uint8[3]   colour     red, green, blue
