"""A copy of the running suite's voxels, kept up to date for as long as the client waits."""

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python

from freeocc_ros.core.config.loading import build_config, fields
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.links import VOXELS, Receiver
from freeocc_ros.nodes.onlooker import onlooker
from freeocc_ros.occupancy.grid import VoxelGrid


class Watch:
    def __init__(self, client: Client) -> None:
        """Returns once the whole map has arrived."""
        names = [name for name, _ in fields() if name.startswith("robot.")]
        values = client.call(GetParameters, "occupancy_node/get_parameters", names=names).values
        config = build_config(dict(zip(names, map(parameter_value_to_python, values), strict=False)))
        self.robot = config.robot
        self.grid = VoxelGrid(config.map.voxel)
        receiver = Receiver(onlooker(client, config), VOXELS, self.grid.apply)
        if not client.wait(lambda: receiver.in_step and not receiver.partial, client.timeout):
            raise UserError("The occupancy node sent no map. Check that the gaussian node runs, and see their logs.")
