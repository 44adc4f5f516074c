"""`python -m freeocc_ros.nodes NODE [--ros-args ...]` runs one node."""

import sys

from freeocc_ros.nodes.launching.running import run_node

run_node(sys.argv[1], sys.argv[2:])
