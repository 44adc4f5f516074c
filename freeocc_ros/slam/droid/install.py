"""Finds the user's DROID-SLAM, or says what it lacks."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from freeocc_ros.core.config.droid import DroidConfig
from freeocc_ros.core.errors import UserError

INSTRUCTIONS = "https://github.com/princeton-vl/DROID-SLAM#getting-started"


@dataclass(frozen=True)
class Install:
    droid: Any  # the class droid.Droid
    weights: Path


def find_install(config: DroidConfig) -> Install:
    import torch  # before DROID's extensions, which link against it

    if config.path:
        # Its modules import each other by their bare names.
        source = Path(config.path).expanduser().absolute() / "droid_slam"
        if not (source / "droid.py").is_file():
            raise UserError(f"droid.path must be a clone of DROID-SLAM, but {source} has no droid.py.\n{INSTRUCTIONS}")
        if str(source) not in sys.path:
            sys.path.insert(0, str(source))
    try:
        module = importlib.import_module("droid")
        droid = module.Droid
    except (ImportError, OSError, AttributeError) as error:
        raise UserError(
            f"Cannot import DROID-SLAM ({error}). Install it for {sys.executable}, and set droid.path to its clone.\n"
            f"{INSTRUCTIONS}"
        ) from error
    if not torch.cuda.is_available():
        raise UserError(
            f"DROID-SLAM needs an NVIDIA GPU, and torch finds none. `--poses track` needs no GPU.\n{INSTRUCTIONS}"
        )
    weights = (
        Path(config.weights).expanduser() if config.weights else Path(module.__file__ or "").parents[1] / "droid.pth"
    )
    if not weights.is_file():
        raise UserError(
            f"DROID-SLAM's weights are not at {weights}. Download them, or set droid.weights.\n{INSTRUCTIONS}"
        )
    return Install(droid, weights)
