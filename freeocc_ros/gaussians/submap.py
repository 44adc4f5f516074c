"""A submap: the free space and the camera's trail that hang on one keyframe. Its Gaussians carry its id."""

from collections.abc import Iterator

import numpy as np

from freeocc_ros.core.poses import Pose, transform
from freeocc_ros.core.updates import BlockMask
from freeocc_ros.gaussians.motion import moved_mask
from freeocc_ros.gaussians.state import EarlierFreeSpace, SubmapState
from freeocc_ros.map.index import VoxelSet

_NOWHERE = np.array([[2**30] * 3, [-(2**30)] * 3])


class Submap:
    """New space is carved on the map's own lattice. Space carved before a move is kept as it was, and read through the
    motion since then, so that any number of corrections blurs it no further."""

    def __init__(self, id: int, anchor_pose: Pose, voxel: float) -> None:
        self.id = id
        self.anchor_pose = anchor_pose
        self.free = VoxelSet()
        self.trail = np.zeros((0, 3), np.float32)
        self.box = _NOWHERE.copy()  # of blocks, around its Gaussians and its free space
        self._voxel = voxel
        self._earlier: EarlierFreeSpace | None = None
        self._earlier_in_place: BlockMask | None = None

    @classmethod
    def restore(cls, state: SubmapState, voxel: float) -> "Submap":
        submap = cls(state.id, state.anchor_pose, voxel)
        submap.free, submap.trail, submap._earlier = VoxelSet(state.free), state.trail, state.earlier
        submap.box = -_NOWHERE  # everywhere, until it first moves
        return submap

    def state(self) -> SubmapState:
        return SubmapState(self.id, self.anchor_pose, self.free.content(), self._earlier, self.trail)

    def motion_to(self, anchor_pose: Pose) -> Pose:
        return np.asarray(anchor_pose @ np.linalg.inv(self.anchor_pose))

    def move_to(self, anchor_pose: Pose) -> None:
        if self._earlier is None:
            self._earlier = EarlierFreeSpace(self.free.content(), self.anchor_pose)
        elif len((recent := self.free.content()).blocks):
            united = VoxelSet(self._earlier.free)
            united.add(moved_mask(recent, self.motion_to(self._earlier.anchor_pose), self._voxel))
            self._earlier = EarlierFreeSpace(united.content(), self._earlier.anchor_pose)
        self.trail = transform(self.motion_to(anchor_pose), self.trail).astype(np.float32)
        self.anchor_pose, self.free, self._earlier_in_place = anchor_pose, VoxelSet(), None
        self.box = _NOWHERE.copy()

    def forget(self, space: BlockMask) -> bool:
        """Take voxels out of its free space. Returns whether it had any."""
        if self._earlier is not None:
            earlier = self._earlier_in_place or [*self.all_free()][-1]
            if VoxelSet(space).remove(earlier):
                self.free.add(earlier)
                self._earlier = self._earlier_in_place = None
        return self.free.remove(space)

    def all_free(self) -> Iterator[BlockMask]:
        """On the map's lattice."""
        yield self.free.content()
        if self._earlier is None:
            return
        if self._earlier_in_place is None:
            motion = self.anchor_pose @ np.linalg.inv(self._earlier.anchor_pose)
            self._earlier_in_place = moved_mask(self._earlier.free, motion, self._voxel)
        yield self._earlier_in_place
