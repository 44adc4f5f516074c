"""A differentiable splat renderer in plain torch, with the conventions of 3D Gaussian Splatting's viewers.

It lists the pairs of a pixel and a Gaussian that touches it, sorts them by pixel and then by depth, and composites
each pixel's run of pairs with one cumulative sum. Time and memory follow the number of pairs.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose
from freeocc_ros.refinement.looks import CENTRE, COLOUR, LOG_SCALE, LOGIT, ROTATION

NEAREST_M = 0.1
FAINTEST, DENSEST = 1 / 255, 0.99
BLUR = 0.3
"""In pixels², added to every footprint so that none slips between the pixels."""
BEYOND_EDGE = 0.15
"""In images. The projection is linearised no further out than this, where it would smear a Gaussian over the image."""


class Image(NamedTuple):
    """On black: colour and depth are sums weighted by each Gaussian's share, and `alpha` is the sum of the shares."""

    colour: Tensor  # (3, H, W)
    depth: Tensor  # (H, W)
    alpha: Tensor
    nearest: Tensor  # the depth of the first Gaussian to touch the pixel, or infinity; it has no gradient


class _Footprints(NamedTuple):
    """At (du, dv) from its centre, a footprint's alpha is `exp(peak − (wide·(du − shear·dv))² − (tall·dv)²)`."""

    u: Tensor
    v: Tensor
    shear: Tensor
    wide: Tensor
    tall: Tensor
    peak: Tensor


def render(looks: Tensor, camera: Camera, pose: Pose, blur: float = BLUR) -> Image:
    """Draw (N, 14) looks from a rigid map_from_camera pose, on their device and in their precision."""
    rotation, position = looks.new_tensor(pose[:3, :3]), looks.new_tensor(pose[:3, 3])
    depths, order = ((looks[:, CENTRE].detach() - position) @ rotation[:, 2]).sort()
    columns = looks.index_select(0, order[depths > NEAREST_M]).T.contiguous()
    centres = rotation.T @ (columns[CENTRE] - position[:, None])
    footprints = _project(columns, centres, rotation, camera, blur)
    pixels, owners = _pairs(footprints, camera)

    u, v, shear, wide, tall, peak = (values.index_select(0, owners) for values in footprints)
    du, dv = pixels % camera.width - u, pixels // camera.width - v
    alpha = (peak - (wide * (du - shear * dv)).square() - (tall * dv).square()).exp().clamp(max=DENSEST)
    counts = pixels.bincount(minlength=camera.width * camera.height)
    starts = counts.cumsum(0) - counts
    # One running sum serves all pixels, so it needs double precision.
    passed = torch.nn.functional.pad(torch.log1p(-alpha).cumsum(0, dtype=torch.float64), (1, 0))
    shares = alpha * (passed[:-1] - passed.index_select(0, starts).index_select(0, pixels)).to(alpha.dtype).exp()

    def summed(values: Tensor) -> Tensor:
        return looks.new_zeros(len(counts)).index_add(0, pixels, values).view(camera.height, camera.width)

    colour = torch.stack([summed(shares * channel.index_select(0, owners)) for channel in columns[COLOUR]])
    depths = centres[2].index_select(0, owners)
    nearest = looks.new_full(counts.shape, torch.inf)
    nearest[counts > 0] = depths.detach()[starts[counts > 0]]
    return Image(colour, summed(shares * depths), summed(shares), nearest.view(camera.height, camera.width))


def _project(columns: Tensor, centres: Tensor, rotation: Tensor, camera: Camera, blur: float) -> _Footprints:
    x, y, z = centres
    u, v = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy
    axes = _rotation_matrices(columns[ROTATION]) * (columns[LOG_SCALE].exp() / z)
    right, down, forward = (rotation.T @ axes.flatten(1)).view(axes.shape)
    across = camera.fx * right - (u.clamp(*_with_margin(camera.width)) - camera.cx) * forward
    along = camera.fy * down - (v.clamp(*_with_margin(camera.height)) - camera.cy) * forward
    variance_v = along.square().sum(0) + blur
    shear = (across * along).sum(0) / variance_v
    # The variance within a row, as a sum of squares that rounding cannot make negative.
    variance_u = (across - shear * along).square().sum(0) + blur * (1 + shear.square())
    peak = torch.nn.functional.logsigmoid(columns[LOGIT.start])
    return _Footprints(u, v, shear, (2 * variance_u).rsqrt(), (2 * variance_v).rsqrt(), peak)


def _with_margin(size: int) -> tuple[float, float]:
    return -BEYOND_EDGE * size, (1 + BEYOND_EDGE) * size


def _rotation_matrices(quaternions: Tensor) -> Tensor:
    """(4, N) to (3, 3, N)."""
    x, y, z, w = quaternions * (2 / quaternions.square().sum(0)).sqrt()
    first = 1 - y * y - z * z, x * y - z * w, x * z + y * w
    second = x * y + z * w, 1 - x * x - z * z, y * z - x * w
    third = x * z - y * w, y * z + x * w, 1 - x * x - y * y
    return torch.stack([*first, *second, *third]).view(3, 3, len(x))


@torch.no_grad()
def _pairs(footprints: _Footprints, camera: Camera) -> tuple[Tensor, Tensor]:
    """Every pixel inside every footprint's ellipse, row by row. Footprints keep their order within a pixel."""
    u, v, shear, wide, tall, peak = footprints
    room = (peak - peak.new_tensor(FAINTEST).log()).clamp(min=0)
    owners, rows = _spans(v, room.sqrt() / tall, camera.height)
    u, v, shear, wide, tall, room = (values.index_select(0, owners) for values in (u, v, shear, wide, tall, room))
    dv = rows - v
    spans, columns = _spans(u + shear * dv, (room - (tall * dv).square()).clamp(min=0).sqrt() / wide, camera.width)
    pixels, order = (rows.index_select(0, spans) * camera.width + columns).int().sort(stable=True)
    return pixels.long(), owners.index_select(0, spans.index_select(0, order))


def _spans(middles: Tensor, reaches: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The integers in [0, size) within reach of each middle: the index of the middle, and the integer."""
    first, end = ((middles + side * reaches).ceil().clamp(0, size).long() for side in (-1, 1))
    counts = end - first
    owners = torch.repeat_interleave(counts)
    return owners, torch.arange(len(owners), device=owners.device) + (end - counts.cumsum(0)).index_select(0, owners)
