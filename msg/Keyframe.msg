# A frame chosen for fusion. Every image is undistorted and of the camera's size. One that is absent has no encoding.

int64 id                          # rises by one
sensor_msgs/CameraInfo camera     # only width, height and k count
Viewpoint viewpoint
sensor_msgs/Image colour          # rgb8; may be absent
sensor_msgs/Image depth           # 32FC1, metres along z; 0 or NaN where there is no reading; may be absent
sensor_msgs/Image depth_variance  # 32FC1, square metres, where depth was estimated; else absent
sensor_msgs/Image moving          # mono8, not 0 on things in motion, and on masked pixels, which have no depth; may be absent
float64 noise_base 0.004          # without depth_variance, that of a depth z is noise_base^2 + (noise_growth z^2)^2
float64 noise_growth 0.0038
bool colour_trusted true          # false while auto-exposure settles
float64[<=16] odometry_pose       # odom_from_camera, row-major, or nothing
float64[<=16] mount               # base_from_camera, likewise; the body of a robot that has one clears its own way
string sensor                     # empty for the camera that tracks, whose path is the robot's
float32[] body                    # N x 3, in the camera's axes: what was fused at these points was the robot itself
