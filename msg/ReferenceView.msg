# The small view of a pose graph's keyframe, by which a camera is relocalised.

sensor_msgs/CameraInfo camera      # of `grey`; only width, height and k count
sensor_msgs/CompressedImage grey   # JPEG
sensor_msgs/CompressedImage depth  # 16-bit PNG in millimetres, of every second pixel of every second row
