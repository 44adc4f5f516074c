# An encoded view, or a close-up from one, and the P patches that it shows.

int32 id                             # it replaces the crop of that id; with no patches, it clears it
int32[] patches                      # P ids
uint8[] boxes                        # P x 4: left, top, right and bottom of each in the picture, from 0 to 255
int8[] code                          # times `scale`, the embedding of the whole crop
float32 scale
sensor_msgs/CompressedImage picture  # JPEG
