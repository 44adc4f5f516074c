# A saved map as the localiser needs it. With no surfels, there is none.

float64 cell         # the spacing of the surfels
float32[] surfels    # for each: its point, its unit normal (0 if it is not flat), log(brightness) and that's gradient
float64 voxel
int32[] free_blocks  # x, y and z of each block of 8x8x8 voxels in which any was observed free
uint64[] free_bits   # eight for each: word x, bit 8*y + z
