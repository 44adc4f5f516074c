"""A copy of the running suite's voxels and detached parts, kept up to date for as long as the client waits."""

import logging

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python

from freeocc_ros.core.config.loading import build_config, fields
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.tools.client_node import client_node
from freeocc_ros.nodes.transport.links import DETACHED, GAUSSIANS_THROTTLED, Receiver
from freeocc_ros.occupancy.detached import DetachedParts
from freeocc_ros.occupancy.grid import VoxelGrid

log = logging.getLogger(__name__)


class Watch:
    def __init__(self, client: Client) -> None:
        """Returns once the whole map has arrived."""
        names = [name for name, _ in fields() if name.startswith("robot.")]
        values = client.call(GetParameters, "occupancy_node/get_parameters", names=names).values
        config = build_config(dict(zip(names, map(parameter_value_to_python, values), strict=False)))
        self.robot = config.robot
        self.grid = VoxelGrid(config.map.voxel)
        self.detached = DetachedParts()
        node = client_node(client, config)
        voxels = Receiver(node, GAUSSIANS_THROTTLED, self.grid.apply)
        parts = Receiver(node, DETACHED, self.detached.apply)
        if not client.wait(lambda: voxels.in_step and not voxels.partial, client.timeout):
            raise UserError("The gaussian node sent no map. Check that it runs, and see its log.")
        if not client.wait(lambda: parts.in_step and not parts.partial and not voxels.partial, client.timeout):
            log.warning("The gaussian node did not answer, so any detached parts are not drawn.")
