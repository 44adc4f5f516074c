# From gaussian to query: P rows of the feature table. A patch is a piece of surface whose Gaussians share an embedding.

std_msgs/Header header  # the map's frame, and when it was sent
StreamHeader stream
string encoder          # empty until a view has been lifted
bool complete           # whatever it does not name is gone
uint32 dimensions
int32[] ids             # P; each replaces the patch of that id
int8[] codes            # P x dimensions; times its scale, a row is the embedding
float32[] scales        # P
float32[] weights       # P, how well each was seen; 0 clears the patch
string[] names          # all that the namer has called things
Crop[] crops            # those that are new or have changed
