"""Gradient descent on the looks, one past view at a time."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import DepthNoise
from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.refinement.looks import (
    CENTRE,
    COLOUR,
    COLUMNS,
    LOG_SCALE,
    LOGIT,
    ROTATION,
    anchor_poses,
    starting_looks,
)
from freeocc_ros.refinement.renderer import BEYOND_EDGE, BLUR, NEAREST_M, render
from freeocc_ros.refinement.views import TrainingView

logger = logging.getLogger(__name__)

PASSES = 20
"""Over the views, unless the time runs out first."""
STRIDE = 4
"""A step draws every fourth pixel of every fourth row, from a random corner: many cheap steps beat few exact ones."""
DEPTH_WEIGHT = 0.002
COVER_WEIGHT = 0.02

RATES = (LOG_SCALE, 0.1), (ROTATION, 0.03), (LOGIT, 0.2), (COLOUR, 0.015)
_FREE_CENTRE_RATE_VOXELS = 0.04
_SETTLING_STEPS = 30.0  # after so many of its own, a Gaussian's rates have halved
_WIDEST_VOXELS = 1.5
_SURROUNDINGS = np.ones((9, 9), np.uint8)
_NOISE = DepthNoise()


@dataclass(frozen=True)
class _Target:
    view: TrainingView
    pose: Pose
    scale: float  # what pose corrections have made of the view's unit of length
    rows: Tensor  # the looks that it shows


def fit(
    state: MapState, views: list[TrainingView], device: str, time_is_up: Callable[[], bool], free_centres: bool = False
) -> tuple[Array, Array]:
    """New looks for `drawn(state)`, and which of them are refined. Only the ablation frees the centres."""
    start, refined = starting_looks(state)
    try:
        looks, touched = _descend(state, start, views, device, time_is_up, free_centres)
    except torch.cuda.OutOfMemoryError:
        logger.warning("Refinement ran out of GPU memory, and was left out. Free the GPU, or set device to cpu.")
        return start, refined
    return looks, refined | touched


def _descend(
    state: MapState,
    start: Array,
    views: list[TrainingView],
    device: str,
    time_is_up: Callable[[], bool],
    free_centres: bool,
) -> tuple[Array, Array]:
    rng, anchors = np.random.default_rng(state.fused), anchor_poses(state)
    descent = _Descent(torch.tensor(start, device=device), state.voxel, free_centres)
    views = [view for view in views if view.viewpoint.submap in anchors]
    centres = start[:, CENTRE].copy()
    targets: dict[int, _Target] = {}
    for index in np.concatenate([rng.permutation(len(views)) for _ in range(PASSES)]).tolist():
        if time_is_up():
            break
        if index not in targets:
            targets[index] = _aim(views[index], anchors[views[index].viewpoint.submap], centres, state.voxel, device)
        target = targets[index]
        shown = descent.looks.index_select(0, target.rows).requires_grad_()
        top, left = (rng.integers(STRIDE, size=2) % target.view.depth.shape).tolist()
        loss = _loss(shown, target, top, left, state.voxel)
        descent.step(target.rows, torch.autograd.grad(loss, shown)[0])
    return descent.looks.cpu().numpy(), (descent.steps[:, 0] > 0).cpu().numpy()


def _tolerance(depth: Array, voxel: float) -> Array:
    """How far a Gaussian's centre may lie from a reading of its own surface."""
    return np.asarray(2 * voxel + 3 * _NOISE.growth * depth**2)


def _aim(view: TrainingView, anchor_pose: Pose, centres: Array, voxel: float, device: str) -> _Target:
    """Leaves out what lies behind the view's surfaces, and what it saw through: that was put there later."""
    pose, camera = anchor_pose @ np.linalg.inv(view.viewpoint.anchor_pose) @ view.viewpoint.pose, view.camera
    scale = float(np.cbrt(np.linalg.det(pose)))
    pose[:3, :3] /= scale
    points = transform(np.linalg.inv(pose), centres)
    rows = np.flatnonzero(points[:, 2] > NEAREST_M)
    size, pixels = np.array([camera.width, camera.height]), camera.project(points[rows])
    inside = (np.abs(pixels / size - 0.5) < 0.5 + BEYOND_EDGE).all(axis=1)
    rows, (u, v) = rows[inside], np.clip(pixels[inside] + 0.5, 0, size - 1).astype(int).T
    depth, z = view.depth.astype(np.float32) * np.float32(scale), points[rows, 2]
    front, back = cv2.erode(depth, _SURROUNDINGS)[v, u], cv2.dilate(depth, _SURROUNDINGS)[v, u]
    shown = (z > front - _tolerance(z, voxel)) & (z < back + _tolerance(z, voxel))
    return _Target(view, pose, scale, torch.tensor(rows[shown], device=device))


def _loss(looks: Tensor, target: _Target, top: int, left: int, voxel: float) -> Tensor:
    view, whole = target.view, target.view.camera
    camera = replace(whole, width=whole.width - left, height=whole.height - top, cx=whole.cx - left, cy=whole.cy - top)
    image = render(looks, camera.strided(STRIDE), target.pose, BLUR / STRIDE**2)
    sampled = np.s_[top::STRIDE, left::STRIDE]
    readings = view.depth[sampled].astype(np.float32) * target.scale
    depth, tolerance = looks.new_tensor(readings), looks.new_tensor(_tolerance(readings, voxel))
    colour = looks.new_tensor(view.colour[sampled].transpose(2, 0, 1) / 255)
    # A reading in front of every Gaussian is of something that has gone since.
    usable = (depth > 0) & (image.nearest < depth + tolerance)
    misplaced = ((image.depth - image.alpha * depth) / tolerance).square().log1p()
    errors = (image.colour - colour).square().mean(0) + DEPTH_WEIGHT * misplaced
    return ((errors + COVER_WEIGHT * (1 - image.alpha).square()) * usable).sum()


class _Descent:
    """Adam, with a step count for each Gaussian: a step costs what its view shows, whatever the size of the map."""

    def __init__(self, looks: Tensor, voxel: float, free_centres: bool) -> None:
        self.looks = looks
        self.steps = looks.new_zeros(len(looks), 1)
        self._mean, self._square = torch.zeros_like(looks), torch.zeros_like(looks)
        self._widest = math.log(_WIDEST_VOXELS * voxel)
        self._rates = looks.new_zeros(COLUMNS)
        for columns, rate in (*RATES, (CENTRE, _FREE_CENTRE_RATE_VOXELS * voxel * free_centres)):
            self._rates[columns] = rate

    def step(self, rows: Tensor, gradient: Tensor) -> None:
        touched = gradient[:, LOGIT.start] != 0
        rows, gradient = rows[touched], gradient[touched]
        looks, steps, mean, square = (
            t.index_select(0, rows) for t in (self.looks, self.steps, self._mean, self._square)
        )
        steps += 1
        mean.lerp_(gradient, 0.1 / (1 - 0.9**steps))
        square.lerp_(gradient.square(), 0.01 / (1 - 0.99**steps))
        looks -= self._rates / (1 + steps / _SETTLING_STEPS) * mean / (square.sqrt() + 1e-6)
        looks[:, LOG_SCALE].clamp_(max=self._widest)
        looks[:, COLOUR].clamp_(0, 1)
        looks[:, ROTATION] /= looks[:, ROTATION].norm(dim=1, keepdim=True)
        for table, values in ((self.looks, looks), (self.steps, steps), (self._mean, mean), (self._square, square)):
            table.index_copy_(0, rows, values)
