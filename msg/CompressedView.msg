# From gaussian to semantic: a keyframe to encode, the newest first.

std_msgs/Header header             # the map's frame and the keyframe's stamp
StreamHeader stream
int64 keyframe                     # its id
sensor_msgs/CameraInfo camera      # of `colour` and `moving`; only width, height and k count
Viewpoint viewpoint
sensor_msgs/CompressedImage colour # JPEG
sensor_msgs/CompressedImage depth  # 16-bit PNG in steps of 2 mm, of every second pixel of every second row
sensor_msgs/CompressedImage moving # PNG, not 0 on things in motion; no data if there are none
