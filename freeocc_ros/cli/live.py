"""The commands that need ROS."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from freeocc_ros.cli.answers import OriginOption, PicturesOption, print_answer
from freeocc_ros.cli.localising import InitialPoseOption, pose_setting
from freeocc_ros.cli.options import (
    ConfigOption,
    DeviceOption,
    JsonOption,
    NoDepthOption,
    NoSemanticsOption,
    ParameterOption,
    PosesOption,
    gather_settings,
)
from freeocc_ros.cli.progress import counted
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes import NAMESPACE

NamespaceOption = Annotated[str, typer.Option("--namespace", help="The nodes' namespace.")]


def up(
    poses: PosesOption = None,
    no_semantics: NoSemanticsOption = False,
    no_depth: NoDepthOption = False,
    device: DeviceOption = None,
    config: ConfigOption = None,
    parameters: ParameterOption = None,
    namespace: NamespaceOption = NAMESPACE,
    nodes: Annotated[str, typer.Option(metavar="NAME,...", help="Only some, such as semantic,query.")] = "",
    saved: Annotated[Path | None, typer.Option("--map", metavar="MAP", help="Localise in this map.")] = None,
    extend: Annotated[bool, typer.Option("--extend", help="Map on from it.")] = False,
    initial_pose: InitialPoseOption = None,
) -> None:
    """Run the five nodes until Ctrl-C, and restart any that dies."""
    require_ros()
    from freeocc_ros.nodes.launching.supervisor import supervise

    flags: dict[str, object] = {"slam.poses": poses, "device": device}
    flags["semantics.enabled"] = False if no_semantics else None
    flags["input.use_depth"] = False if no_depth else None
    flags |= {"live.map": saved and str(saved), "live.extend": extend or None}
    flags["slam.initial_pose"] = pose_setting(initial_pose)
    supervise(gather_settings(config, parameters, flags), nodes, namespace)


def play(
    bag: Annotated[Path, typer.Argument(metavar="BAG", help="A bag's folder or file.", show_default=False)],
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    rate: Annotated[float, typer.Option(metavar="R", help="Times real time.")] = 1.0,
    clock: Annotated[bool, typer.Option("--clock", help="Publish /clock, for nodes on simulated time.")] = False,
) -> None:
    """Replay a bag, once something listens to its images."""
    require_ros()
    from freeocc_ros.nodes.launching.running import ros_context
    from freeocc_ros.nodes.tools.player import Player
    from freeocc_ros.recordings.bags.files import open_bag

    opened = open_bag(bag)
    with ros_context(), Player(opened, rate, clock) as player:
        player.wait_for_listeners()
        while True:
            for _ in counted(player.play(), player.length, "Playing"):
                pass
            if not loop:
                break


def ask(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to look for.", show_default=False)],
    origin: OriginOption = None,
    pictures: PicturesOption = None,
    as_json: JsonOption = False,
    namespace: NamespaceOption = NAMESPACE,
) -> None:
    """Ask the running nodes where something is."""
    require_ros()
    from freeocc_ros.nodes.client import Client
    from freeocc_ros.nodes.launching.running import ros_context
    from freeocc_ros.nodes.messages.replies import answer_from

    with ros_context(), Client(namespace) as client:
        print_answer(answer_from(text, client.ask(text, origin)), client.map_frame(), as_json, pictures)


def require_ros() -> None:
    if not find_spec("rclpy"):
        raise UserError("This command needs ROS 2. Source its setup.bash, or install this package's `ros` extra.")
    if not find_spec("freeocc_ros.srv"):
        raise UserError(
            "This install has no ROS messages. Build the package with colcon and source the workspace, or, "
            "where there is no ROS, install g++ and make and then install it again with pip."
        )
