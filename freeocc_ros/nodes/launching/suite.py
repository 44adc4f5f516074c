"""The five nodes, as `freeocc up` and the launch files both start them."""

import secrets
import time
from collections.abc import Mapping
from typing import Any

from freeocc_ros.core.config.loading import build_config, flatten
from freeocc_ros.core.errors import UserError

NODES = ("slam_node", "gaussian_node", "semantic_node", "occupancy_node", "query_node")
RESPAWN_DELAY_S = 1.0
GRACE_S = 60.0  # at shutdown, for the last autosave


def new_run_name() -> str:
    return f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"


def plan(settings: Mapping[str, Any], only: str = "") -> tuple[list[str], dict[str, Any]]:
    """The nodes to start and their typed parameters. `only` is like "semantic,query". Bad settings fail here."""
    config = build_config(settings)
    known = [node.removesuffix("_node") for node in NODES]
    named = set(only.replace(",", " ").split() or known)
    if unknown := named - set(known):
        raise UserError(f"There is no node '{min(unknown)}'. Choose from {', '.join(known)}.")
    if not config.semantics.enabled:
        named.discard("semantic")
    # Naming the run here lets a respawned gaussian node find its autosave.
    parameters = flatten(config.model_dump(mode="json", exclude_defaults=True))
    return [f"{name}_node" for name in known if name in named], {"live.run": new_run_name()} | parameters
