"""Our values as ROS messages, and back."""
