# A kind of object that the map holds.

string name
uint32 count
uint32 voxels
std_msgs/ColorRGBA colour  # its colour on the topic `semantic`
