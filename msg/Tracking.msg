# From slam to gaussian, which saves it with the map. No other stage needs it.

std_msgs/Header header  # the map's frame, and when it was sent
StreamHeader stream
TrackingChanges changes
