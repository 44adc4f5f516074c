# A message's place in a stream between two nodes. docs/streams.md has the protocol.

uint64 epoch     # the map that it belongs to; a reset or a load starts a new one
uint64 sequence  # rises by one with each message but a heartbeat, so that a gap shows
bool snapshot    # this message replaces all that came before it
bool partial     # the update goes on in the next message, which is sent once this one is acknowledged
bool empty       # the fields after this header say nothing; without `snapshot`, it is a heartbeat
