"""Sends goals to Nav2. A goal outlives its client, so this cancels it when the program is stopped."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from rclpy.signals import SignalHandlerOptions

from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.client import Client

_PATIENCE_S = 10.0
_SETTLING_S = 2.0  # for the last views to be mapped and tagged
_LOOKS = 3


class Driver:
    def __init__(self, client: Client) -> None:
        self.client, self._signal = client, 0
        self._navigator = ActionClient(client.node, NavigateToPose, "/navigate_to_pose")

    def reach(self, pose: PoseStamped) -> bool:
        """Like `go_to`. When Nav2 gives up, the robot looks at what blocks the way, which may have gone."""
        for _ in range(_LOOKS):
            if self.go_to(pose):
                return True
            reply = self.client.look_towards(pose.pose.position.x, pose.pose.position.y)
            if not reply.has_look:
                return False
            self.look(reply.look)
        return self.go_to(pose)

    def look(self, pose: PoseStamped) -> bool:
        arrived = self.go_to(pose)
        self.client.wait(lambda: False, _SETTLING_S)
        return arrived

    def go_to(self, pose: PoseStamped) -> bool:
        """Whether the robot arrived."""
        if not self._navigator.wait_for_server(timeout_sec=_PATIENCE_S):
            sys.exit("Nav2 is not running.")
        with self._signals_deferred():
            sent = self._navigator.send_goal_async(NavigateToPose.Goal(pose=pose))
            if not self.client.wait(sent.done, _PATIENCE_S) or not sent.result().accepted:
                sys.exit("Nav2 did not take the goal.")
            drive = sent.result().get_result_async()
            self.client.wait(lambda: drive.done() or self._signal, float("inf"))
            if not drive.done():
                sent.result().cancel_goal_async()
                if not self.client.wait(drive.done, _PATIENCE_S):
                    sys.exit("Nav2 has not cancelled the goal. The robot may still be driving.")
        if self._signal:
            sys.exit(128 + self._signal)
        return bool(drive.result().status == GoalStatus.STATUS_SUCCEEDED)

    @contextmanager
    def _signals_deferred(self) -> Iterator[None]:
        numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
        handlers = [signal.signal(number, lambda number, _: setattr(self, "_signal", number)) for number in numbers]
        try:
            yield
        finally:
            for number, handler in zip(numbers, handlers, strict=True):
                signal.signal(number, handler)


@contextmanager
def driving() -> Iterator[Driver]:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # its handlers would close the context before the cancel
    try:
        with Client() as client:
            yield Driver(client)
    except UserError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
