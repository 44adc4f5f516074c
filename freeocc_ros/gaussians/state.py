"""Everything that a map consists of. storage/database turns these into the map file's rows, and back."""

from dataclasses import dataclass, field

import numpy as np

from freeocc_ros.core.annotations import Annotation
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import MAIN
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.poses import Pose
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.map.index import SIDE, VoxelSet
from freeocc_ros.slam.graph.state import AnchoredPoses, TrackingState

_IN_STEP = 0.25
"""In voxels. The Gaussians wait for small corrections to add up, and the poses need not wait with them."""


@dataclass(frozen=True)
class EarlierFreeSpace:
    free: BlockMask
    anchor_pose: Pose  # of its submap when these voxels lay on the map's lattice


@dataclass(frozen=True)
class SubmapState:
    id: int
    anchor_pose: Pose
    free: BlockMask  # since it last moved
    earlier: EarlierFreeSpace | None
    trail: Array  # (T, 3) float32


@dataclass(frozen=True)
class FreeEvidence:
    """How often and how lately rays have passed through the voxels of some blocks."""

    blocks: Array  # (B, 3) int32
    views: Array  # (B, 512) uint8, in how many different seconds each voxel was seen free, up to 8
    stamps: Array  # (B,) float64, of the newest such view, in whole seconds
    ages: Array  # (B, 512) uint8, seconds from each voxel's last view to its block's stamp, up to 255


@dataclass(frozen=True)
class FragmentState:
    id: int
    gaussians: Array  # (N,) GAUSSIAN
    cells: Array  # (N, 3) int32, the voxel of each
    submaps: list[SubmapState]
    position: Array | None  # (3,) of the camera at the last keyframe
    free: FreeEvidence | None = None  # if absent, what the submaps saw free counts as seen once
    damaged: Array | None = None  # (L, 3) int32 blocks whose Gaussians may have been lost

    def within_reach_of_damage(self) -> BlockMask:
        """The voxels that lost Gaussians could have filled: those of their blocks, and the next ones all round."""
        voxels = VoxelSet()
        if self.damaged is not None:
            one = VoxelSet.of(np.indices((SIDE + 2,) * 3, np.int32).reshape(3, -1).T.copy() - 1).content()
            for step, bits in zip(one.blocks, one.bits, strict=True):
                voxels.add(BlockMask(self.damaged + step, np.tile(bits, (len(self.damaged), 1))))
        return voxels.content()


@dataclass(frozen=True)
class Appearance:
    """What refinement made of the Gaussians' looks. Neither fusion nor projection reads it."""

    submaps: Array  # (S,) ids
    anchor_poses: Array  # (S, 4, 4), as they were then
    counts: Array  # (S,) how many of the looks each has
    looks: Array  # (N, 14) float32, submap after submap; refinement/looks.py names the columns
    fused_colours: Array  # (N, 3) uint8, which tell when a surface has changed since


@dataclass(frozen=True)
class MapState:
    voxel: float
    frame_id: str
    stamp: float  # of the newest keyframe
    fused: int  # keyframes so far
    next_keyframe_id: int
    fragments: list[FragmentState]
    patches: PatchUpdate
    tracking: TrackingState
    settings: str  # JSON, as a record of how the map was made
    appearance: Appearance | None = None
    unscaled: list[int] = field(default_factory=list)  # the submaps whose unit of length is not known to be the metre
    loss: str = ""  # what damage to its file has cost, in words
    annotations: list[Annotation] = field(default_factory=list)

    @property
    def main(self) -> FragmentState:
        return next(fragment for fragment in self.fragments if fragment.id == MAIN)

    @property
    def detached(self) -> list[FragmentState]:
        """The other fragments that hold anything, by rising id."""
        parts = (fragment for fragment in self.fragments if fragment.id != MAIN and len(fragment.gaussians))
        return sorted(parts, key=lambda part: part.id)

    def tracking_at(self, anchors: AnchoredPoses) -> TrackingState:
        """The slam stage reports seldom, so its poses may be a correction behind those of the submaps, or ahead."""
        return self.tracking.following(anchors, _IN_STEP * self.voxel)


def anchors_of(fragments: list[FragmentState]) -> AnchoredPoses:
    return AnchoredPoses.of({(part.id, submap.id): submap.anchor_pose for part in fragments for submap in part.submaps})


@dataclass(frozen=True)
class FragmentScope:
    """How much of a fragment its changes speak for."""

    blocks: Array | None  # (B, 3) whose Gaussians are all given; None for every block
    submaps: Array  # (S,) the ids of all its submaps, changed or not


@dataclass(frozen=True)
class MapChanges:
    changed: MapState  # with every fragment, but only the Gaussians, submaps and patches that changed
    scopes: list[FragmentScope]  # of those fragments
