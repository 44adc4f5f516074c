"""Options that several commands share, and the config that they add up to."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freeocc_ros.core.errors import UserError

if TYPE_CHECKING:
    from freeocc_ros.core.config import Config


class Poses(str, Enum):
    auto = "auto"
    external = "external"
    track = "track"
    droid = "droid"


class Device(str, Enum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


MapArgument = Annotated[Path, typer.Argument(metavar="MAP", help="A map file.", show_default=False)]
PosesOption = Annotated[Poses | None, typer.Option("--poses", help="Where camera poses come from. Default: auto.")]
NoSemanticsOption = Annotated[bool, typer.Option("--no-semantics", help="Map geometry only; no model is loaded.")]
NoDepthOption = Annotated[bool, typer.Option("--no-depth", help="Map from colour alone.")]
MaxRangeOption = Annotated[float | None, typer.Option(metavar="M", help="Farthest depth used. Default: 5.")]
EveryFrameOption = Annotated[bool, typer.Option("--every-frame", help="Fuse all frames, not only keyframes.")]
DeviceOption = Annotated[Device | None, typer.Option("--device", help="Where the heavy work runs. Default: auto.")]
ConfigOption = Annotated[Path | None, typer.Option("--config", metavar="YAML", help="A file of settings.")]
ParameterOption = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME:=VALUE", help="One setting, such as robot.radius:=0.3."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def mapping_flags(
    poses: Poses | None,
    voxel: float | None,
    max_range: float | None,
    no_semantics: bool,
    no_depth: bool,
    every_frame: bool,
    device: Device | None,
) -> dict[str, Any]:
    """The settings behind the options of the commands that map a recording. None means not given."""
    return {
        "slam.poses": poses,
        "slam.every_frame": every_frame or None,
        "map.voxel": voxel,
        "map.max_range": max_range,
        "semantics.enabled": False if no_semantics else None,
        "input.use_depth": False if no_depth else None,
        "device": device,
    }


def gather_settings(
    file: Path | None, parameters: list[str] | None, flags: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Dotted settings. Flags that are not None override `-p`, which overrides the file."""
    from freeocc_ros.core.config.loading import read_settings

    settings = read_settings(file) if file else {}
    for parameter in parameters or []:
        name, separator, value = parameter.partition(":=")
        if not separator:
            raise UserError(f"Write the setting '{parameter}' as NAME:=VALUE.")
        settings[name.strip()] = value
    given = {name: flag for name, flag in (flags or {}).items() if flag is not None}
    return settings | {name: flag.value if isinstance(flag, Enum) else flag for name, flag in given.items()}


def gather_config(file: Path | None, parameters: list[str] | None, flags: dict[str, Any] | None = None) -> "Config":
    from freeocc_ros.core.config.loading import build_config

    return build_config(gather_settings(file, parameters, flags))
