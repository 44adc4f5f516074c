# From semantic to gaussian: an encoded keyframe, or a zoomed part of one.

std_msgs/Header header               # the map's frame, and when it was sent
StreamHeader stream
string encoder                       # the model, as semantics.model names it
int64 keyframe                       # its id
Viewpoint viewpoint                  # as the view had it
sensor_msgs/CameraInfo camera        # of `depth`; only width, height and k count
sensor_msgs/Image depth              # 32FC1, of any size; it tells which Gaussians were in sight, and 0 tags nothing
uint32 rows                          # of an even grid over the whole of `depth`
uint32 columns
uint32 dimensions
uint16[] features                    # rows x columns x dimensions, IEEE half precision; unit vectors
string[] names                       # of things newly seen, as candidates for the inventory
float32[] embedding                  # of the image as a whole: a unit vector, or empty to keep no crop
sensor_msgs/CompressedImage picture  # the image, as a small JPEG
