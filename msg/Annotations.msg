# From gaussian to query: all that the map has. From query to gaussian: the objects that it has given ids.

std_msgs/Header header  # the map's frame, and when it was sent
StreamHeader stream
Annotation[] annotations
