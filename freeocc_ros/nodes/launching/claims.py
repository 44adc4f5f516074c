"""Keeps a node from running twice on one machine. Two of a name would each take the other's messages for their own."""

import hashlib
import os
import socket

from freeocc_ros.core.errors import UserError


def claim(name: str, what: str) -> socket.socket:
    """The name is held in this ROS domain until the result is closed or the process ends. Nothing listens on it."""
    domain = os.environ.get("ROS_DOMAIN_ID") or "0"
    holder = socket.socket(socket.AF_UNIX)
    try:
        # An abstract address has no file to be left behind, and belongs to the network, as a ROS name does.
        holder.bind(b"\0freeocc-" + hashlib.sha256(f"{domain} {name}".encode()).hexdigest().encode())
    except OSError as error:
        holder.close()
        raise UserError(f"{what} is running already. Stop it first, or choose another namespace.") from error
    return holder
