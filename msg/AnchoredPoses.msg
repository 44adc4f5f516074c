# N poses, each with its submap and fragment.

float64[] poses    # N row-major 4x4 matrices, fragment_from_camera; an anchor's rotation block may carry a scale
int64[] fragments  # N; 0 is the map
int64[] submaps    # N; -1 for a pose that nothing can move
