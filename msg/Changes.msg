std_msgs/Header header
Change[] changes  # the latest first
