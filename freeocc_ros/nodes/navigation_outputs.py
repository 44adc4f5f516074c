"""The occupancy node's part in driving: the 2D grid, its frontiers, the next look, and what keeps the robot still."""

import time
from collections.abc import Callable

import numpy as np
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from freeocc_ros.core.errors import UserError
from freeocc_ros.core.poses import MAX_DISTANCE_M
from freeocc_ros.core.updates import UNSCALED, BlockUpdate
from freeocc_ros.navigation.diagnosis import diagnose
from freeocc_ros.navigation.frontiers import FrontierCells
from freeocc_ros.navigation.ground import GroundMapper
from freeocc_ros.navigation.looks import LookFinder, Target
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import ground_pose, xyz_of
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport.grid_output import GridOutput
from freeocc_ros.nodes.transport.pacing import SLOW_OUTPUT, LatchedOutput
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.srv import NextLook

ARRIVING = "The map is still arriving at this node. Ask again in a moment."

_DIAGNOSE_EVERY_S = 2.0
_FRONTIER_COLOUR = np.array([0, 200, 255], np.uint8)


class NavigationOutputs:
    def __init__(self, node: StageNode, grid: VoxelGrid, header: Callable[[], Header]) -> None:
        self._node, self._grid, self._header = node, grid, header
        self._partial, self._diagnosed = False, (-1, 0.0)  # the revision, and when
        self._map_output = GridOutput(node, self._map)
        self._outputs = self._map_output, LatchedOutput(node, PointCloud2, "frontiers", self._frontiers, SLOW_OUTPUT)
        self._start()
        node.create_service(NextLook, "next_look", self._next_look)

    def reconfigure(self) -> None:
        self._start()
        for output in self._outputs:
            output.changed()

    def follow(self, update: BlockUpdate, partial: bool) -> None:
        """After the grid has applied it."""
        self._partial = partial
        if update.complete:
            self._start()
        for output in self._outputs:
            if partial:
                output.hold()
            else:
                output.changed()
        if not partial and self._mapper.is_intruded_by(update):
            self._map_output.hurry()

    def examine(self) -> None:
        revision, now = self._grid.revision, time.monotonic()
        if self._partial or revision == self._diagnosed[0] or now - self._diagnosed[1] < _DIAGNOSE_EVERY_S:
            return
        self._diagnosed = revision, now
        try:
            problem = diagnose(self._grid, self._mapper, self._node.config.robot)
        except UserError as error:
            problem = str(error)
        if problem:
            self._node.health.warn("driving", problem)
        else:
            self._node.health.clear("driving")

    def _start(self) -> None:
        robot = self._node.config.robot
        self._mapper, self._diagnosed = GroundMapper(self._grid, robot), (-1, 0.0)
        self._frontier_cells, self._looks = FrontierCells(self._mapper), LookFinder(self._grid, robot, self._mapper)

    def _map(self) -> OccupancyGrid:
        return conversions.occupancy_grid(self._header(), self._mapper.current())

    def _frontiers(self) -> PointCloud2:
        centres = self._frontier_cells.current()
        heights = np.full(len(centres), self._mapper.current().floor or 0.0)
        return conversions.cloud(self._header(), np.column_stack([centres, heights]), _FRONTIER_COLOUR)

    def _next_look(self, request: NextLook.Request, _: NextLook.Response) -> NextLook.Response:
        try:
            self._check(request)
            with self._node.health.timing("looks"):
                if request.target == request.WAY_TO_GOAL:
                    look = self._looks.look_towards(np.array(xyz_of(request.goal)))
                else:
                    look = self._looks.next_look(Target(request.target), request.skip)
            if look is None and (problem := diagnose(self._grid, self._mapper, self._node.config.robot)):
                raise UserError(problem)
        except UserError as error:
            return NextLook.Response(success=False, message=str(error))
        if look is None:
            return NextLook.Response(success=True, message="Nothing is left that the robot could see.")
        pose = ground_pose(self._node.config.input.map_frame, (look.x, look.y, look.yaw))
        return NextLook.Response(success=True, has_look=True, look=pose, distance=look.distance)

    def _check(self, request: NextLook.Request) -> None:
        if request.target > request.WAY_TO_GOAL:
            raise UserError("The target must be ANYTHING, UNKNOWN_SPACE, UNTAGGED_SURFACE or WAY_TO_GOAL: 0 to 3.")
        if not (np.abs(xyz_of(request.goal)) <= MAX_DISTANCE_M).all():
            raise UserError(f"The goal must lie within {MAX_DISTANCE_M:.0f} m of the map's origin.")
        if self._partial:
            raise UserError(ARRIVING)
        if self._grid.position is None:
            raise UserError("Nothing is mapped yet.")
        if not self._grid.scaled:
            raise UserError(UNSCALED)
