"""Send the robot to a thing in the map with Nav2: python3 examples/go_to.py the sofa"""

import sys

import rclpy
from action_msgs.msg import GoalStatus
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient

from freeocc_ros.nodes.client import Client

rclpy.init()
with Client() as client:
    reply = client.ask(" ".join(sys.argv[1:]))
    goal = next((match.goal for match in reply.matches if match.has_goal), None)
    if goal is None:
        sys.exit("There is no free place to stand by it yet." if reply.found else reply.message)

    navigator = ActionClient(client.node, NavigateToPose, "/navigate_to_pose")
    if not navigator.wait_for_server(timeout_sec=10.0):
        sys.exit("Nav2 is not running.")
    sent = navigator.send_goal_async(NavigateToPose.Goal(pose=goal))
    if not client.wait(sent.done, 10.0) or not sent.result().accepted:
        sys.exit("Nav2 did not take the goal.")
    drive = sent.result().get_result_async()
    client.wait(drive.done, float("inf"))
    if drive.result().status != GoalStatus.STATUS_SUCCEEDED:
        sys.exit("Nav2 did not get there.")
    print("Arrived.")
