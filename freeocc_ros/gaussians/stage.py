"""The gaussian stage: fuses keyframes, follows pose corrections and lifts features. It owns the map."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from freeocc_ros.core.annotations import Annotation, following, hung_on
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN, DepthNoise, Keyframe, PoseCorrection, Viewpoint
from freeocc_ros.core.paging import pager
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.poses import MAX_DISTANCE_M, Pose, transform
from freeocc_ros.core.updates import BlockUpdate, DetachedUpdate, FeatureView, PartUpdate
from freeocc_ros.gaussians import members
from freeocc_ros.gaussians.change_log import ChangeLog
from freeocc_ros.gaussians.clearing import nearest_plausible
from freeocc_ros.gaussians.depth_view import NEAR_M, NO_VARIANCE, DepthView, describe_view, empty_summaries
from freeocc_ros.gaussians.fragment import Fragment
from freeocc_ros.gaussians.frustum import visible_blocks
from freeocc_ros.gaussians.integration import Integrator
from freeocc_ros.gaussians.noise import measure_noise, trusted_depth
from freeocc_ros.gaussians.patches import PatchTable
from freeocc_ros.gaussians.sensor_range import SensorRange
from freeocc_ros.gaussians.state import FragmentState, MapChanges, MapState
from freeocc_ros.gaussians.submap import Submap
from freeocc_ros.gaussians.swept_volume import Body
from freeocc_ros.map.exchange import Feed, snapshot
from freeocc_ros.map.layers import BlockMap
from freeocc_ros.slam.graph.state import TrackingState

SMALLEST_MOVE = 0.2
"""In voxels. A correction that shifts a submap's surroundings by less waits until later ones add to it."""
_SURROUNDINGS = np.vstack([2.0 * np.hstack([np.eye(3), -np.eye(3)]), np.ones(6)])

_FEWEST_VIEWS_PER_SWEEP, _GAUSSIANS_SWEPT_PER_VIEW = 20, 10_000
"""Looking for unused patches reads every Gaussian, so the larger the map, the more seldom."""

_AT_THE_LENS = np.float32(NEAR_M / 2)
_OVERLAY_LASTS_S = 1.0  # among the keyframes of other sensors


class _Overlay(NamedTuple):
    """What one sensor last saw in motion."""

    stamp: float
    fragment: Fragment
    gaussians: Array
    cells: Array


class GaussianStage:
    def __init__(self, config: Config, state: MapState | None = None) -> None:
        """A restored map keeps its own voxel size."""
        pager.limit(config.map.memory_budget)
        self._config = config
        self._integrator = Integrator()
        self._ranges: dict[str, SensorRange] = defaultdict(lambda: SensorRange(config.input.sensor_range))
        self._overlays: dict[str, _Overlay] = {}
        self._lifted = 0  # views since unused patches were last dropped
        self.voxel = state.voxel if state else config.map.voxel
        self.frame_id = state.frame_id if state else config.input.map_frame
        self.stamp = state.stamp if state else 0.0
        self.fused = state.fused if state else 0
        self.next_keyframe_id = state.next_keyframe_id if state else 0
        # Copies, since a loaded state's arrays are views that would keep the whole file in memory.
        self.tracking = deepcopy(state.tracking) if state else TrackingState()
        self.appearance = deepcopy(state.appearance) if state else None
        self.annotations = state.annotations if state else []  # replaced, and never changed in place
        self._change_log: ChangeLog | None = None
        self._unscaled = set(state.unscaled if state else [])
        self._patches = PatchTable(self.voxel, state.patches if state else None)
        self._fragments: dict[int, Fragment] = defaultdict(lambda: Fragment(self.voxel))
        self._fragments[MAIN] = Fragment(self.voxel)
        self._fragments.update({part.id: Fragment(self.voxel, part) for part in (state.fragments if state else [])})
        self._describe()

    def __len__(self) -> int:
        """The number of Gaussians."""
        return sum(len(fragment) for fragment in self._fragments.values())

    @property
    def blocks(self) -> BlockMap:
        """The map, for a VoxelGrid or a Feed to follow."""
        return self._fragments[MAIN].blocks

    @property
    def scaled(self) -> bool:
        """Whether the map is in metres."""
        return self.blocks.scaled

    @property
    def detached(self) -> list[int]:
        """The ids of the parts that no loop has joined to the map."""
        return [id for id, fragment in self._fragments.items() if id != MAIN and len(fragment)]

    def fragment(self, id: int) -> Fragment:
        return self._fragments[id]

    def drop(self, part: int) -> None:
        del self._fragments[part]
        self.annotations = [one for one in self.annotations if one.part != part]

    def annotate(self, annotations: list[Annotation]) -> None:
        submaps = self._fragments[MAIN].submaps.items()
        self.annotations = hung_on(annotations, {id: submap.anchor_pose for id, submap in submaps})

    def feature_of(self, patches: Array) -> Array:
        return self._patches.pooled(patches)

    def watch_changes(self) -> None:
        """From now on, note among the annotations what appears and vanishes."""
        self._change_log = ChangeLog(self.blocks, self.feature_of)

    def note_changes(self, stamp: float | None = None) -> None:
        if self._change_log:
            self.annotate(self._change_log.review(self.annotations, self.stamp if stamp is None else stamp))

    @contextmanager
    def editing(self) -> Iterator[None]:
        """What happens to the map meanwhile is no change in the world."""
        self.note_changes()
        yield
        if self._change_log:
            self._change_log.skip()

    def fuse(self, keyframe: Keyframe) -> None:
        if self._change_log and self._change_log.is_due(keyframe.stamp):
            self.note_changes(keyframe.stamp)
        self.next_keyframe_id = max(self.next_keyframe_id, keyframe.id + 1)
        overlays = {
            sensor: overlay
            for sensor, overlay in self._overlays.items()
            if sensor != keyframe.sensor and abs(overlay.stamp - keyframe.stamp) < _OVERLAY_LASTS_S
        }
        self.forget_moving()
        if keyframe.depth is None:
            return
        if not np.abs(keyframe.viewpoint.pose).max() <= MAX_DISTANCE_M:
            raise UserError(f"A camera pose is not within {MAX_DISTANCE_M:.0f} m of the map's origin. Check the poses.")
        fragment, submap, pose = self._locate(keyframe.viewpoint)
        if not keyframe.viewpoint.scaled:
            self._unscaled.add(submap.id)
        self.fused, self.stamp = self.fused + (not keyframe.sensor), keyframe.stamp
        if keyframe.body is not None:
            members.remove_at(fragment.blocks, transform(pose, keyframe.body))
        mount = keyframe.mount if keyframe.viewpoint.scaled else None
        if not keyframe.sensor:
            fragment.visit(submap, pose, None if mount is None else Body(self._config.robot, pose, mount))
        seen = self._prepare(keyframe, keyframe.depth, pose, submap)
        if (mask := keyframe.moving) is None:
            fragment.fuse(submap, seen, self._integrator, keyframe.sensor)
        else:
            moving = seen.depth * mask
            in_motion = moving.any()
            still = self._prepare(keyframe, keyframe.depth * ~mask, pose, submap) if in_motion else seen
            # The space before a moving thing is carved, but its pixels hide every Gaussian from the miss update.
            still = still._replace(passing=np.where(mask, _AT_THE_LENS, still.passing), clearing=seen.clearing)
            fragment.fuse(submap, still, self._integrator, keyframe.sensor)
            if in_motion:
                found = fragment.find_moving(
                    seen._replace(depth=moving, clearing=np.zeros_like(moving)), self._integrator
                )
                overlays[keyframe.sensor] = _Overlay(keyframe.stamp, fragment, *found)
        self._overlays = overlays
        for overlay in overlays.values():
            overlay.fragment.hold_moving(overlay.gaussians, overlay.cells)
        self._describe()

    def forget_moving(self) -> None:
        """Take the things in motion out of the map, as their sensor's next keyframe would."""
        self._overlays = {}
        for fragment in self._fragments.values():
            fragment.drop_moving()

    def correct(self, correction: PoseCorrection) -> None:
        self._overlays = {}
        homes = {id: home for home, fragment in self._fragments.items() for id in fragment.submaps}
        targets = dict(zip(correction.submaps.tolist(), correction.fragments.tolist(), strict=True))
        if correction.scaled:
            self._unscaled -= targets.keys()
        now = [self._fragments[homes[id]].submaps[id].anchor_pose if id in homes else np.eye(4) for id in targets]
        shifts = np.linalg.norm((correction.anchor_poses - np.reshape(now, (-1, 4, 4))) @ _SURROUNDINGS, axis=1)
        leaving: dict[int, dict[int, Pose]] = defaultdict(dict)
        for id, pose, shift in zip(targets, correction.anchor_poses, shifts.max(axis=1), strict=True):
            if id in homes and (homes[id] != targets[id] or shift > SMALLEST_MOVE * self.voxel):
                leaving[homes[id]][id] = pose
        if leaving:
            with self.editing():
                self._move(leaving, targets)
        self._describe()

    def _move(self, leaving: dict[int, dict[int, Pose]], targets: dict[int, int]) -> None:
        motions = {
            id: (self._fragments[home].submaps[id].motion_to(pose), targets[id])
            for home, poses in leaving.items()
            for id, pose in poses.items()
        }
        self.annotations = following(self.annotations, motions)
        arriving: dict[int, list[tuple[Submap, Array]]] = {home: [] for home in leaving}
        for home, anchor_poses in leaving.items():
            for submap, gaussians in self._fragments[home].release(anchor_poses):
                arriving.setdefault(targets[submap.id], []).append((submap, gaussians))
        for home, arrivals in arriving.items():
            self._fragments[home].receive(arrivals)
            if home != MAIN and not self._fragments[home].submaps:
                del self._fragments[home]

    def tag(self, features: FeatureView) -> None:
        fragment, _, pose = self._locate(features.viewpoint)
        view = describe_view(features.camera, pose, DepthNoise(), self.voxel, self._config.map.max_range)
        blocks, depth = fragment.blocks, np.ascontiguousarray(features.depth)
        seen = members.lasting(blocks, blocks.index.find(visible_blocks(view, depth, *empty_summaries(depth))))
        members.set_patches(blocks, seen, self._patches.lift(features, pose, blocks["gaussians"].take(seen.at)))
        self._lifted += 1
        if self._lifted >= max(_FEWEST_VIEWS_PER_SWEEP, len(self) / _GAUSSIANS_SWEPT_PER_VIEW):
            self._drop_unused_patches()

    def changes(self) -> BlockUpdate:
        """What changed since the last call. The first call gives the whole map."""
        return self._fragments[MAIN].feed.changes()

    def forget_changes(self) -> None:
        for fragment in self._fragments.values():
            fragment.feed.skip()

    def snapshot(self) -> BlockUpdate:
        return snapshot(self.blocks)

    def detached_changes(self) -> DetachedUpdate:
        """Like `changes`, for each detached part."""
        return self._detached_update(lambda part: part.feed.changes())

    def detached_snapshot(self) -> DetachedUpdate:
        return self._detached_update(lambda part: snapshot(part.blocks))

    def patch_changes(self) -> PatchUpdate:
        return self._patches.changes()

    def patch_snapshot(self) -> PatchUpdate:
        return self._patches.snapshot()

    def state(self) -> MapState:
        """A copy of the map, which another thread may save while fusion goes on."""
        self.note_changes()
        self._drop_unused_patches()
        return self._state([fragment.state(id) for id, fragment in self._fragments.items()], self.patch_snapshot())

    def unsaved(self) -> MapChanges:
        """A copy of what changed since `mark_saved`."""
        fragments, scopes = zip(*(fragment.unsaved(id) for id, fragment in self._fragments.items()), strict=True)
        return MapChanges(self._state(list(fragments), self._patches.unsaved()), list(scopes))

    def mark_saved(self) -> None:
        self._patches.mark_saved()
        for fragment in self._fragments.values():
            fragment.mark_saved()

    def _state(self, fragments: list[FragmentState], patches: PatchUpdate) -> MapState:
        return MapState(
            voxel=self.voxel,
            frame_id=self.frame_id,
            stamp=self.stamp,
            fused=self.fused,
            next_keyframe_id=self.next_keyframe_id,
            fragments=fragments,
            patches=patches,
            tracking=self.tracking,
            settings=self._config.model_dump_json(),
            appearance=self.appearance,
            unscaled=sorted(self._unscaled),
            annotations=self.annotations,
        )

    def _describe(self) -> None:
        for fragment in self._fragments.values():
            scaled = not self._unscaled or self._unscaled.isdisjoint(fragment.submaps)
            fragment.blocks.revision += fragment.blocks.scaled != scaled
            fragment.blocks.stamp, fragment.blocks.scaled = self.stamp, scaled

    def _detached_update(self, take: Callable[[Fragment], BlockUpdate]) -> DetachedUpdate:
        ids = self.detached
        for id in self._fragments.keys() - {MAIN, *ids}:  # receivers drop an empty part, free space and all
            self._fragments[id].feed = Feed(self._fragments[id].blocks)
        updates = {id: take(self._fragments[id]) for id in ids}
        return DetachedUpdate(ids, [PartUpdate(id, one) for id, one in updates.items() if one.changes_space])

    def _prepare(self, keyframe: Keyframe, depth: Array, pose: Pose, submap: Submap) -> DepthView:
        depth, passing = self._ranges[keyframe.sensor].split(keyframe.camera, depth)
        if keyframe.depth_variance is None:
            variance, noise, clearing = NO_VARIANCE, measure_noise(depth, keyframe.noise), passing
        else:
            depth, noise = trusted_depth(depth, keyframe.depth_variance, keyframe.noise)
            passing = depth
            variance = keyframe.depth_variance + np.float32(noise.base**2)
            clearing = nearest_plausible(keyframe.camera, depth, keyframe.depth_variance, pose[2, :3])
        view = describe_view(keyframe.camera, pose, noise, self.voxel, self._config.map.max_range)
        view["stamp"], view["submap"], view["phase"] = keyframe.stamp, submap.id, self.fused
        return DepthView(view, keyframe.colour, depth, variance, passing, clearing, *empty_summaries(depth))

    def _locate(self, viewpoint: Viewpoint) -> tuple[Fragment, Submap, Pose]:
        """Where a view belongs now: its submap may have moved since it was taken."""
        for fragment in self._fragments.values():
            if submap := fragment.submaps.get(viewpoint.submap):
                if np.array_equal(submap.anchor_pose, viewpoint.anchor_pose):
                    return fragment, submap, viewpoint.pose
                return fragment, submap, submap.anchor_pose @ np.linalg.inv(viewpoint.anchor_pose) @ viewpoint.pose
        fragment = self._fragments[viewpoint.fragment]
        submap = fragment.submaps[viewpoint.submap] = Submap(viewpoint.submap, viewpoint.anchor_pose, self.voxel)
        return fragment, submap, viewpoint.pose

    def _drop_unused_patches(self) -> None:
        self._lifted = 0
        maps = [fragment.blocks for fragment in self._fragments.values()]
        self._patches.keep(np.concatenate([one["splats"]["patch"][members.lasting(one, one.rows).at] for one in maps]))
