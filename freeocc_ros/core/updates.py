"""What travels from stage to stage after the keyframes.

An update holds the whole new content of whatever it names, so a snapshot is simply an update that names everything.
Voxel i spans [i·voxel, (i+1)·voxel) on each map axis, and a block is 8x8x8 voxels.
"""

from dataclasses import dataclass, field

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.frames import Viewpoint

UNTAGGED = -1
"""The patch of a Gaussian or voxel that has no feature yet."""

MOVING = -2
"""The patch of a splat or voxel of a thing in motion, which never gets a feature."""

UNLABELLED = -1
"""The class of a voxel in a map with no feature at all."""

UNSCALED = (
    "The map is unscaled: its lengths are not metres, so it gives no Nav2 map and no goals. "
    "Map with odometry, or set robot.camera_height and show the camera the floor."
)

MAX_PER_VOXEL = 3
"""The most Gaussians whose centres share a voxel."""

SPLAT = np.dtype(
    [
        ("last_seen", "f8"),  # stamp
        ("mean", "f4", 3),  # in the map frame
        ("spread", "f4", 3),  # standard deviation along each map axis
        ("opacity", "f4"),
        ("patch", "i4"),  # row of the feature table
        ("colour", "u1", 3),
    ],
    align=True,
)
"""As much of a Gaussian as projection needs."""

VOXEL = np.dtype(
    [
        ("last_seen", "f8"),
        ("cell", "i4", 3),
        ("point", "f4", 3),  # this and the fields below are those of the Gaussian that contributes most
        ("probability", "f4"),
        ("patch", "i4"),
        ("colour", "u1", 3),
    ],
    align=True,
)


@dataclass(frozen=True)
class SweptBlocks:
    """The voxels through which a ray has passed."""

    blocks: Array  # (B, 3) int32
    bits: Array  # (B, 8) uint64: word x, bit 8·y + z


@dataclass(frozen=True)
class GaussianUpdate:
    """From the gaussian stage to the occupancy stage."""

    voxel: float
    stamp: float  # of the newest keyframe
    complete: bool  # if set, whatever it does not name is gone
    cells: Array  # (C, 3) int32, voxels whose Gaussians changed
    counts: Array  # (C,) uint8, how many each now holds
    splats: Array  # (counts.sum(),) SPLAT, cell after cell
    swept: SweptBlocks
    trail: Array  # (T, 3) float32, further places where the camera has been
    position: Array | None = None  # (3,) where it was last
    scaled: bool = True  # false while the map's unit of length is not known to be the metre
    retraced: bool = False  # if set, the trail has moved, and `trail` is all of it

    @property
    def changes_space(self) -> bool:
        return bool(self.complete or self.retraced or len(self.cells) or len(self.swept.blocks) or len(self.trail))


@dataclass(frozen=True)
class PartUpdate:
    id: int  # of a fragment
    gaussians: GaussianUpdate  # in its own frame


@dataclass(frozen=True)
class DetachedUpdate:
    """From the gaussian stage to the query stage: the parts that no loop has joined to the map."""

    ids: list[int]  # of all of them, changed or not
    changes: list[PartUpdate]  # in their order


@dataclass(frozen=True)
class VoxelUpdate:
    """From the occupancy stage to the query stage."""

    voxel: float
    stamp: float
    complete: bool
    voxels: Array  # (V,) VOXEL; probability 0 clears one
    swept: SweptBlocks
    trail: Array
    position: Array | None = None
    scaled: bool = True
    retraced: bool = False


@dataclass(frozen=True)
class FeatureView:
    """From the semantic stage to the gaussian stage: an encoded keyframe, with all that lifting it takes."""

    encoder: str
    keyframe: int
    viewpoint: Viewpoint
    camera: Camera  # of `depth`
    depth: Array  # (H, W) float32, a reduced copy that tells which Gaussians were in sight
    features: Array  # (rows, columns, D) float16, an even grid over the whole image
    names: list[str] = field(default_factory=list)  # of things that the namer has newly seen
