"""Two maps of one building, laid over each other: to compare them, or to make them one."""

from dataclasses import replace
from typing import Any

import numpy as np

from freeocc_ros.core.annotations import NAMES, NO_ID, SAME_OBJECT, Annotation, Kind
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import MAIN, PoseCorrection
from freeocc_ros.core.names import words_of
from freeocc_ros.core.patches import PatchUpdate
from freeocc_ros.core.updates import UNTAGGED
from freeocc_ros.gaussians import members
from freeocc_ros.gaussians.differences import Difference, Excerpt, is_large, only_in
from freeocc_ros.gaussians.repair import withdraw_box
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import FragmentState, MapState, anchors_of
from freeocc_ros.map.layers import BlockMap
from freeocc_ros.slam.graph.state import NO_SUBMAP, AnchoredPoses, TrackingState
from freeocc_ros.slam.localisation.map_alignment import align_maps, share_a_frame
from freeocc_ros.storage.surface import surface_of

_LATER_S = 60.0  # two robots' clocks may differ


def check_encoders(first: MapState, second: MapState) -> str:
    """Returns the one that they have, if any."""
    encoders = first.patches.encoder, second.patches.encoder
    if all(encoders) and encoders[0] != encoders[1]:
        raise UserError(f"they have different encoders, {encoders[0]} and {encoders[1]}. Map both with one model.")
    return max(encoders)


def laid_over(first: MapState, second: MapState, config: Config) -> GaussianStage:
    """The second map in the first one's frame. A UserError gives the cause as a clause, such as "they have..."."""
    if first.voxel != second.voxel:
        raise UserError(f"their voxels are {first.voxel:g} and {second.voxel:g} m. Map both with the same --voxel.")
    fixed, moving = surface_of(first), surface_of(second)
    if not (len(fixed) and len(moving)):
        raise UserError("one of them is empty, or not in metres.")
    anchors = anchors_of([second.main])
    rigid = anchors.poses.copy()
    rigid[:, :3, :3] /= np.cbrt(np.linalg.det(rigid))[:, None, None]
    stage, motions = GaussianStage(config, _hung_on_submaps(second)), align_maps(fixed, moving, rigid)
    if not share_a_frame(motions, rigid):
        stage.correct(PoseCorrection(anchors.submaps, motions @ anchors.poses, anchors.fragments))
    return stage


def differences(old: BlockMap, new: BlockMap) -> list[Difference]:
    """Of two maps in one frame: the large things that appeared or vanished, where both have looked."""
    shared = old.index.blocks[old.rows]
    shared = shared[new.index.find(shared) > 0]
    before, now = Excerpt(old, shared), Excerpt(new, shared)
    found = only_in(before, now, Kind.VANISHED) + only_in(now, before, Kind.APPEARED)
    return [one for one in found if is_large(one.annotation, old.voxel)]


def merged(first: MapState, second: MapState, config: Config) -> MapState:
    """In the first one's frame."""
    check_encoders(first, second)
    ours, theirs = GaussianStage(config, first), laid_over(first, second, config)
    _reconcile(ours, theirs)
    first, second = _in_step(ours.state()), _renumbered(_in_step(theirs.state()), first)
    both = replace(
        first,
        stamp=max(first.stamp, second.stamp),
        fused=first.fused + second.fused,
        next_keyframe_id=second.next_keyframe_id,
        fragments=first.fragments + second.fragments,
        patches=_joined_patches(first.patches, second.patches),
        tracking=_joined_tracking(first.tracking, second.tracking),
        unscaled=first.unscaled + second.unscaled,
        annotations=first.annotations + second.annotations,
    )
    stage, anchors = GaussianStage(config, both), anchors_of(second.fragments[:1])
    stage.correct(PoseCorrection(anchors.submaps, anchors.poses, np.full(len(anchors), MAIN)))
    stage.annotations = _distinct(stage.annotations, {one.id for one in second.annotations})
    return replace(_in_step(stage.state()), settings=first.settings)


def _reconcile(first: GaussianStage, second: GaussianStage) -> None:
    """A thing that only one map has goes if the other looked later. If it stays, the space in it is not free."""
    for found in differences(first.blocks, second.blocks):
        thing = found.annotation
        owner, other = (first, second) if thing.kind is Kind.VANISHED else (second, first)
        low, high = thing.box + np.array([[-2], [2]]) * first.voxel
        looked = other.blocks["splats"]["last_seen"][_around(other.blocks, low - 0.5, high + 0.5).at]
        if len(looked) and np.median(looked) > thing.last_seen + _LATER_S:
            near = _around(owner.blocks, low, high)
            cells = members.cells_of(owner.blocks, near).astype(np.int32)
            inside = ((cells + 1) * first.voxel > low).all(axis=1) & (cells * first.voxel < high).all(axis=1)
            now = Excerpt(other.blocks, np.unique(cells >> 3, axis=0))
            members.remove(owner.blocks, near.where(inside & now.is_empty(cells)))
        else:
            withdraw_box(other.fragment(MAIN), *thing.box)


def _around(blocks: BlockMap, low: Array, high: Array) -> members.Members:
    first, last = np.floor(np.array([low, high]) / blocks.voxel).astype(np.int32) >> 3
    return members.members_of(blocks, blocks.index.find_between(first, last))


def _hung_on_submaps(state: MapState) -> MapState:
    """The old formats' poses hang on none, and would stay behind."""

    def hung(poses: AnchoredPoses) -> AnchoredPoses:
        loose = (poses.submaps == NO_SUBMAP) & (poses.fragments == MAIN)
        return replace(poses, submaps=np.where(loose, state.main.submaps[0].id, poses.submaps))

    tracking = _in_step(state).tracking
    return replace(state, tracking=replace(tracking, frames=hung(tracking.frames), keyframes=hung(tracking.keyframes)))


def _in_step(state: MapState) -> MapState:
    return replace(state, tracking=state.tracking_at(anchors_of(state.fragments)))


def _renumbered(state: MapState, before: MapState) -> MapState:
    """With ids that follow those of another map. Its own main part comes first, as a detached one."""
    step = max(before.next_keyframe_id, *(part.id + 1 for part in before.fragments))
    patch_step = np.int32(before.patches.ids.max(initial=-1) + 1)
    object_step = max((one.id + 1 for one in before.annotations), default=0)

    def poses(own: AnchoredPoses) -> AnchoredPoses:
        return AnchoredPoses(own.poses, own.fragments + step, own.submaps + step * (own.submaps != NO_SUBMAP))

    def fragment(part: FragmentState) -> FragmentState:
        gaussians = part.gaussians.copy()
        gaussians["submap"] += step
        gaussians["patch"] += patch_step * (gaussians["patch"] != UNTAGGED)
        submaps = [replace(submap, id=submap.id + step) for submap in part.submaps]
        return replace(part, id=part.id + step, gaussians=gaussians, submaps=submaps)

    tracking, patches = state.tracking, state.patches
    first_crop = max((crop.id + 1 for crop in before.patches.crops), default=0)
    crops = [replace(crop, id=crop.id + first_crop, patches=crop.patches + patch_step) for crop in patches.crops]
    return replace(
        state,
        next_keyframe_id=step + max(state.next_keyframe_id, *(part.id + 1 for part in state.fragments)),
        fragments=list(map(fragment, [state.main, *state.detached])),
        patches=replace(patches, ids=patches.ids + patch_step, crops=crops),
        tracking=replace(
            tracking,
            frames=poses(tracking.frames),
            keyframes=poses(tracking.keyframes),
            anchors=poses(tracking.anchors),
        ),
        unscaled=[id + step for id in state.unscaled],
        annotations=[
            replace(one, part=one.part + step, submap=one.submap + step, id=one.id + object_step * (one.id != NO_ID))
            for one in state.annotations
        ],
    )


def _joined_patches(first: PatchUpdate, second: PatchUpdate) -> PatchUpdate:
    if not (first.encoder and second.encoder):
        return first if first.encoder else second
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(first, name), getattr(second, name)])
        for name in ("ids", "codes", "scales", "weights")
    }
    names = list(dict.fromkeys(first.names + second.names))
    return replace(first, names=names, crops=first.crops + second.crops, **columns)


def _joined_tracking(first: TrackingState, second: TrackingState) -> TrackingState:
    return TrackingState(
        np.concatenate([first.stamps, second.stamps]),
        first.frames + second.frames,
        first.keyframes + second.keyframes,
        first.snapshots + second.snapshots,
        np.concatenate([first.edges, second.edges + len(first.keyframes)]),
        np.concatenate([first.information, second.information]),
        first.anchors + second.anchors,
    )


def _distinct(annotations: list[Annotation], second_ids: set[int]) -> list[Annotation]:
    """An object that both maps know keeps the first one's id. A name stays once, or gets a number for another place."""
    ours = [one for one in annotations if one.kind is Kind.OBJECT and one.id not in second_ids]
    kept: list[Annotation] = []
    names: dict[tuple[str, ...], Annotation] = {}
    for one in annotations:
        if one.kind is Kind.OBJECT and one.id in second_ids and any(one.overlap(own) > SAME_OBJECT for own in ours):
            continue
        text, count = one.text, 1
        while one.kind in NAMES and (known := names.setdefault(words_of(one.text), one)) is not one:
            if known.meets(one, 0.5):
                break
            count += 1
            one = replace(one, text=f"{text} {count}")
        else:
            kept.append(one)
    return kept
