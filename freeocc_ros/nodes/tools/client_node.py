"""Lets a client use the parts that the five nodes are made of, without being a sixth."""

from typing import cast

from freeocc_ros.core.config import Config
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.health import Health
from freeocc_ros.nodes.stage_node import StageNode


def client_node(client: Client, config: Config) -> StageNode:
    """The client's node. It declares no parameters and publishes no diagnostics."""
    vars(client.node).update(config=config, health=Health(), every=client.node.create_timer)
    return cast(StageNode, client.node)
