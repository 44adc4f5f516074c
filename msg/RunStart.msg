# From gaussian to slam: the map to extend. Its epoch is the one that the slam node's streams must carry.

std_msgs/Header header    # the map's frame, and when it was sent
StreamHeader stream
int64 next_keyframe_id
TrackingChanges tracking  # whole: it keeps no rows
SurfaceMap surface
bool localise_only        # the map is not extended, and no pose of it moves
