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

MAX_PER_BLOCK = 2048
"""With those of things in motion."""

SUBVOXEL_BITS = 13

SPLAT = np.dtype(
    [
        ("last_seen", "f8"),  # stamp
        ("patch", "i4"),  # row of the feature table
        ("position", "u2", 3),  # from its block's lowest corner, in 1/8192 of a voxel
        ("spread", "u2", 3),  # standard deviation along each map axis, in the same unit
        ("opacity", "u2"),  # in 1/65535
        ("colour", "u1", 3),
        ("spills", "u1"),  # the faces of its voxel that it reaches across; a receiver works this out itself
        ("leaves", "u1"),  # likewise, of its block
    ],
    align=True,
)
"""As much of a Gaussian as projection needs, in 32 bytes."""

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
class BlockMask:
    """A set of voxels, block by block."""

    blocks: Array  # (B, 3) int32
    bits: Array  # (B, 8) uint64: word x, bit 8·y + z


@dataclass(frozen=True)
class BlockUpdate:
    """From the gaussian stage to whoever projects the map."""

    voxel: float
    stamp: float  # of the newest keyframe
    complete: bool  # if set, whatever it does not name is gone
    blocks: Array  # (B, 3) int32, distinct
    counts: Array  # (B,) uint16, how many splats each now holds
    splats: Array  # (counts.sum(),) SPLAT, block after block
    free: Array  # (B, 8) uint64, the voxels that were observed free: word x, bit 8·y + z
    trail: Array  # (T, 3) float32, further places where the camera has been
    position: Array | None = None  # (3,) where it was last
    scaled: bool = True  # false while the map's unit of length is not known to be the metre
    retraced: bool = False  # if set, the trail has moved, and `trail` is all of it

    @property
    def changes_space(self) -> bool:
        return bool(self.complete or self.retraced or len(self.blocks) or len(self.trail))


@dataclass(frozen=True)
class PartUpdate:
    id: int  # of a fragment
    gaussians: BlockUpdate  # in its own frame


@dataclass(frozen=True)
class DetachedUpdate:
    """From the gaussian stage to the query stage: the parts that no loop has joined to the map."""

    ids: list[int]  # of all of them, changed or not
    changes: list[PartUpdate]  # in their order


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
    embedding: Array = field(default_factory=lambda: np.zeros(0, np.float32))  # (D,) of the whole image, if it is kept
    picture: Array = field(default_factory=lambda: np.zeros(0, np.uint8))  # the bytes of a small JPEG of it
