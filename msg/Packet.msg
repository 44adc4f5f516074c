# One value on its way from node to node. The payload's layout is private to a release.

uint64 epoch     # the map that it belongs to; a reset or a load starts a new one
uint64 sequence  # rises by one along a topic, so that a gap shows
bool snapshot    # the payload replaces all that came before it
bool partial     # the value goes on in the next packet, which is sent once this one is acknowledged
std_msgs/Header header
StreamHeader stream
uint8[] payload
