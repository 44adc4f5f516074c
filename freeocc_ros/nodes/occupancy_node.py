"""The node that projects Gaussians into voxels, for RViz, Nav2, MoveIt and planners."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from geometry_msgs.msg import Vector3
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.updates import BlockUpdate
from freeocc_ros.navigation.distance import obstacle_distances
from freeocc_ros.nodes import warmup
from freeocc_ros.nodes.messages import conversions
from freeocc_ros.nodes.messages.vectors import header, xyz_of
from freeocc_ros.nodes.navigation_outputs import ARRIVING, NavigationOutputs
from freeocc_ros.nodes.space import read_box
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.block_output import BlockOutput
from freeocc_ros.nodes.transport.links import Receiver
from freeocc_ros.nodes.transport.pacing import SLOW_OUTPUT, LatchedOutput
from freeocc_ros.occupancy.grid import VoxelGrid
from freeocc_ros.srv import QuerySpace
from freeocc_ros.storage import octomap


class OccupancyNode(StageNode):
    adjustable = ("robot.", "live.publish_interval")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        warmup.occupancy(self.config)
        self._grid = VoxelGrid(self.config.map.voxel, self.config.device)
        self._navigation = NavigationOutputs(self, self._grid, self._header)
        self._outputs: list[LatchedOutput | BlockOutput] = [
            BlockOutput(self, self._grid, self._header),
            LatchedOutput(self, PointCloud2, "nearby", lambda: self._cloud(self._nearby())),
            LatchedOutput(self, PointCloud2, "occupancy", lambda: self._cloud(self._grid.occupied())),
        ]
        if find_spec("octomap_msgs"):
            from octomap_msgs.msg import Octomap

            self._outputs.append(LatchedOutput(self, Octomap, "octomap", lambda: self._octomap(Octomap), SLOW_OUTPUT))
        self._gaussians = Receiver(self, links.GAUSSIANS, self._project)
        self.create_service(QuerySpace, "query_space", self._query_space)

    def reconfigure(self) -> None:
        self._navigation.reconfigure()

    def examine(self) -> None:
        self._navigation.examine()

    def _project(self, update: BlockUpdate) -> None:
        with self.health.timing("projected"):
            self._grid.apply(update)
            self._grid.project()
        self._navigation.follow(update, self._gaussians.partial)
        for output in self._outputs:
            if self._gaussians.partial:
                output.hold()
            else:
                output.changed()

    def _header(self) -> Header:
        return header(self.config.input.map_frame, self._grid.stamp)

    def _nearby(self) -> Array:
        """All that the camera can be changing, however large the map."""
        grid = self._grid
        if grid.position is None:
            return grid.occupied()
        corners = grid.position + self.config.map.max_range * np.array([[-1.0], [1.0]])
        return grid.occupied_between(*np.floor(corners / grid.voxel).astype(int))

    def _cloud(self, voxels: Array) -> PointCloud2:
        return conversions.cloud(self._header(), self._grid.centres(voxels["cell"]), voxels["colour"])

    def _octomap(self, kind: type) -> Any:
        message = kind(header=self._header(), binary=True, id="OcTree", resolution=float(self._grid.voxel))
        message.data.frombytes(octomap.encode(self._grid))
        return message

    def _query_space(self, request: QuerySpace.Request, response: QuerySpace.Response) -> QuerySpace.Response:
        try:
            if self._gaussians.partial:
                raise UserError(ARRIVING)
            if request.points:
                points = np.array(list(map(xyz_of, request.points)))
                states, probabilities = self._grid.read(points)
                if request.max_distance:
                    distances, gradients = obstacle_distances(self._grid, points, request.max_distance)
                    response.distances.frombytes(distances.astype(np.float32).tobytes())
                    response.gradients = [Vector3(x=x, y=y, z=z) for x, y, z in gradients.tolist()]
            else:
                corners = np.array([xyz_of(request.box_min), xyz_of(request.box_max)])
                states, probabilities = read_box(self._grid, corners)
        except UserError as error:
            return QuerySpace.Response(success=False, message=str(error))
        response.success = True
        response.states.frombytes(states.astype(np.int8).tobytes())
        response.probabilities.frombytes(probabilities.astype(np.float32).tobytes())
        return response
