"""The running suite, from Python. It has a node and an executor of its own, so it can be used from any callback."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import rclpy
from rcl_interfaces.srv import GetParameters
from rclpy.executors import SingleThreadedExecutor
from std_srvs.srv import Trigger

from freeocc_ros.core.errors import UserError
from freeocc_ros.msg import Match, Room, Thing
from freeocc_ros.nodes import NAMESPACE
from freeocc_ros.nodes.launching.running import checked_namespace, unique_name
from freeocc_ros.nodes.messages.vectors import header, point, stamped_pose, xyz_of
from freeocc_ros.srv import DropPart, EraseBox, ListThings, MapFile, Name, NextLook, QuerySpace, QueryText

_DISCOVERY_S = 1.0


class Client:
    """Call `rclpy.init()` first. A service that is not there within `timeout` seconds raises UserError."""

    def __init__(self, namespace: str = NAMESPACE, timeout: float = 15.0) -> None:
        self.node = rclpy.create_node(
            unique_name("client"),
            namespace=checked_namespace(namespace),
            use_global_arguments=False,
            start_parameter_services=False,
            enable_rosout=False,
        )
        self.timeout = timeout
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._clients: dict[str, Any] = {}

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()
        self.node.destroy_node()

    def ask(self, text: str, origin: Sequence[float] | None = None) -> QueryText.Response:
        """`origin` is an x and y that take the robot's place."""
        place = {} if origin is None else {"has_origin": True, "origin": point((*origin[:2], 0))}
        return self.call(QueryText, "query", text=_sendable(text), **place)

    def things(self) -> list[Thing]:
        return list(self.call(ListThings, "list_things").things)

    def rooms(self) -> list[Room]:
        return list(self.call(ListThings, "list_things").rooms)

    def points(self, points: Iterable[Sequence[float]], max_distance: float = 2.0) -> QuerySpace.Response:
        return self.call(QuerySpace, "query_space", points=list(map(point, points)), max_distance=float(max_distance))

    def next_look(self, target: int = NextLook.Request.ANYTHING, skip: bool = False) -> NextLook.Response:
        return self.call(NextLook, "next_look", target=int(target), skip=skip)

    def look_towards(self, x: float, y: float) -> NextLook.Response:
        """A pose from which to see whether what blocks the way to a place is still there."""
        return self.call(NextLook, "next_look", target=NextLook.Request.WAY_TO_GOAL, goal=point((x, y, 0.0)))

    def box(self, low: Sequence[float], high: Sequence[float]) -> QuerySpace.Response:
        return self.call(QuerySpace, "query_space", box_min=point(low), box_max=point(high))

    def save_map(self, path: str) -> MapFile.Response:
        return self.call(MapFile, "save_map", path=path)

    def load_map(self, path: str) -> MapFile.Response:
        return self.call(MapFile, "load_map", path=path)

    def reset(self) -> Trigger.Response:
        return self.call(Trigger, "reset")

    def name(self, name: str, x: float, y: float, yaw: float | None = None, room: bool = False) -> Name.Response:
        """A pose, or the room that it is in."""
        turn = (0, 0, 0, 0) if yaw is None else (0, 0, math.sin(yaw / 2), math.cos(yaw / 2))
        kind = Name.Request.ROOM if room else Name.Request.POSE
        return self.call(
            Name, "name", name=_sendable(name), kind=kind, pose=stamped_pose(header("", 0.0), (x, y, 0), turn)
        )

    def name_object(self, name: str, match: Match) -> Name.Response:
        pose = stamped_pose(match.header, xyz_of(match.position), (0, 0, 0, 1))
        return self.call(Name, "name", name=_sendable(name), kind=Name.Request.OBJECT, pose=pose, size=match.size)

    def remove_name(self, name: str) -> Name.Response:
        return self.call(Name, "name", name=_sendable(name), remove=True)

    def erase_box(self, low: Sequence[float], high: Sequence[float]) -> EraseBox.Response:
        return self.call(EraseBox, "erase_box", box_min=point(low), box_max=point(high))

    def drop_part(self, part: int) -> DropPart.Response:
        return self.call(DropPart, "drop_part", part=part)

    def map_frame(self) -> str:
        return str(
            self.call(GetParameters, "query_node/get_parameters", names=["input.map_frame"]).values[0].string_value
        )

    def call(self, kind: Any, service: str, /, **fields: Any) -> Any:
        client, name = self._client(kind, service), self.node.resolve_service_name(service)
        if not self.wait(client.service_is_ready, self.timeout):
            raise UserError(f"Nothing serves {name}. Start the nodes with `freeocc up`, in the same ROS_DOMAIN_ID.")
        reply = client.call_async(kind.Request(**fields))
        if not self.wait(reply.done, 4 * self.timeout):
            raise UserError(f"{name} did not answer. See what its node has logged.")
        return reply.result()

    def is_served(self, kind: Any, service: str) -> bool:
        return self.wait(self._client(kind, service).service_is_ready, _DISCOVERY_S)

    def wait(self, condition: Callable[[], object], timeout: float) -> bool:
        """Run this client's callbacks until the condition holds."""
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                return False
            self._executor.spin_once(0.02)
        return True

    def _client(self, kind: Any, service: str) -> Any:
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service)
        return self._clients[service]


def _sendable(text: str) -> str:
    """Bytes that are no text reach Python as lone surrogates, which rclpy cannot send."""
    return text.encode(errors="replace").decode()
