"""Where torch's work runs. Importing this loads torch."""

import torch

from freeocc_ros.core.errors import UserError


def torch_device(setting: str) -> str:
    """What the `device` setting comes to on this machine."""
    if setting == "cuda" and not torch.cuda.is_available():
        raise UserError("torch finds no CUDA device. Install a CUDA build of torch, or set device to cpu.")
    return "cuda" if setting != "cpu" and torch.cuda.is_available() else "cpu"
