"""Send the robot to a thing in the map with Nav2: python3 examples/go_to.py the sofa"""

import sys

from nav2_driver import driving

with driving() as driver:
    reply = driver.client.ask(" ".join(sys.argv[1:]))
    goal = next((match.goal for match in reply.matches if match.has_goal), None)
    if goal is None:
        sys.exit("There is no free place to stand by it yet." if reply.found else reply.message)
    if not driver.reach(goal):
        sys.exit("Nav2 did not get there.")
    print("Arrived.")
