"""One node's process, from its arguments to its exit status."""

import importlib
import os
import secrets
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from freeocc_ros.core.errors import UserError

USER_ERROR = 2
DDS_PROFILE = {"FASTRTPS_DEFAULT_PROFILES_FILE": str(Path(__file__).parents[1] / "fastdds.xml")}


@contextmanager
def ros_context(arguments: Sequence[str] = ()) -> Iterator[None]:
    """rclpy without its signal handlers, which would close the context under running callbacks."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    for name, path in DDS_PROFILE.items():
        os.environ.setdefault(name, path)
    rclpy.init(args=["freeocc", *arguments], signal_handler_options=SignalHandlerOptions.NO)
    try:
        yield
    finally:
        rclpy.shutdown()


def checked_namespace(namespace: str) -> str:
    from rclpy.exceptions import InvalidNamespaceException
    from rclpy.validate_namespace import validate_namespace

    absolute = "/" + namespace.strip("/")
    try:
        validate_namespace(absolute)
    except InvalidNamespaceException as error:
        raise UserError(f"'{namespace}' is no ROS namespace. Use letters, digits, _ and /.") from error
    return absolute


def run_node(name: str, arguments: list[str]) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # there is nothing to save yet
    # Idle BLAS and OpenMP threads spin, on cores that the other nodes need.
    threads = max(1, len(os.sched_getaffinity(0)) // 2) if name == "query_node" else 1
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(threads))
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    node_class = getattr(importlib.import_module(f"freeocc_ros.nodes.{name}"), name.title().replace("_", ""))
    try:
        with ros_context(arguments):
            node_class(name).run()
        status = 0
    except UserError as error:
        print(f"{name}: {error}", file=sys.stderr)
        status = USER_ERROR
    except Exception:
        traceback.print_exc()
        status = 1
    sys.stderr.flush()
    os._exit(status)  # a plain exit would wait for a thread that is encoding, or downloading a model


def unique_name(prefix: str) -> str:
    return f"{prefix}_{os.getpid()}_{secrets.token_hex(2)}"
