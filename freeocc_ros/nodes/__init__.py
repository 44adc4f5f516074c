"""The ROS 2 side: five nodes, and what starts, feeds and calls them."""

NAMESPACE = "/freeocc"
