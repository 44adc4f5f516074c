"""Holds each posed view against what was seen before. One that contradicts most of it has a wrong pose."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import align
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.overlap import Overlap, overlap
from freeocc_ros.slam.alignment.template import Template
from freeocc_ros.slam.alignment.thumbnail import Thumbnail
from freeocc_ros.slam.graph.loops import LOCAL_DRIFT_M, recognise
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.motion import TOP_SPEED
from freeocc_ros.slam.rigid import NO_PRIOR, exceeds, inverse, tidied

_WITNESSES = 4
_STEP = (0.3, math.radians(20.0))  # from one frame to the next
_ROUGH = (0.2, math.radians(8.0))  # how wrong a pose may be and still be right
_CHECK_EVERY = (0.1, math.radians(5.0))
_ELSEWHERE = (1.0, math.radians(30.0))
_SEARCHED_M = 10.0
_OVERRULING_PATCHES = 12
_MUCH_OF_A_VIEW = 0.13
_CLASH_M = 0.75  # the least drift bound at which two views could clash by drift alone
_TURN_M = 0.3  # what a radian counts for, in metres of travel
_VOUCHED_FOR_M = 1.5  # so far does a confirmed pose stay beyond doubt,
_SUSPECT_FOR_M = 3.0  # and a contradicted one in doubt


@dataclass(frozen=True)
class Verdict:
    confirmed: bool = False  # some earlier view agrees with it
    recognised: bool = False  # in its texture too, and from too far back to share its drift
    contradicted: bool = False
    only_added: bool = False  # what contradicts it could be a new thing in an unchanged room


class MapCheck:
    """A room may change as it likes under a pose that is borne out: by texture that has stayed where it was, or by
    the camera's having come steadily from a spot where it was."""

    def __init__(self, graph: PoseGraph, references: References) -> None:
        self._graph = graph
        self._references = references
        self._last: tuple[DepthFrame, RelativePose] | None = None
        self._checked: RelativePose | None = None  # the last pose that was held against the map
        self.displaced = False  # the camera was seen to move otherwise than its pose, and is still not confirmed
        # Metres of travel, with no leap.
        self.since_recognised = self._since_confirmed = self._since_contradicted = math.inf

    def passes(self, view: DepthFrame, relative: RelativePose) -> bool:
        if view.blank:
            return self._since_contradicted >= _SUSPECT_FOR_M
        graph = self._graph
        pose = graph.pose_of(relative)
        way, belied = self._step(view, pose, relative.node)
        self._last = view, relative
        self.since_recognised += way
        self._since_confirmed += way
        self._since_contradicted += way
        steady = math.isfinite(way) and self._since_contradicted >= _SUSPECT_FOR_M
        if steady and self._checked and not exceeds(separation(graph.pose_of(self._checked), pose), _CHECK_EVERY):
            return True
        self._checked, verdict = relative, self.verdict(view, pose, relative.node, steady)
        if verdict.confirmed:
            self._since_confirmed, self._since_contradicted = 0.0, math.inf
            self.since_recognised = 0.0 if verdict.recognised else self.since_recognised
        elif belied or (not steady and verdict.contradicted) or (math.isinf(way) and self._seen_elsewhere(view, pose)):
            self._since_contradicted = 0.0
        elif verdict.contradicted and not (verdict.only_added or self._since_confirmed < _VOUCHED_FOR_M):
            self._checked = None  # it has drifted, so only the views that clash with the map are refused
            return False
        passed = self._since_contradicted >= _SUSPECT_FOR_M
        self.displaced = not passed and (belied or self.displaced)
        return passed

    def verdict(self, view: DepthFrame, pose: Pose, node: int, steady: bool) -> Verdict:
        """By the references of a node's fragment.

        If the camera came `steady` from that node, those close to it share any error that it has, and have no say.
        Nor does other texture count against it then, as a little drift is enough for that.
        """
        graph, references, small = self._graph, self._references, view.still_thumbnail
        among = graph.fragments == graph.fragments[node]
        bounds = {other: bound for other, bound in graph.drift_bounds(node, _CLASH_M).items() if other >= graph.fixed}
        close = {other for other, bound in bounds.items() if bound <= LOCAL_DRIFT_M}
        among[list(close)] = not steady
        witnesses = references.in_view(small, pose, np.flatnonzero(among).tolist(), _WITNESSES)
        seen = [overlap(references.thumbnail(other), graph.poses[other], small, pose) for other in witnesses]
        total = sum(seen, Overlap())
        least = _MUCH_OF_A_VIEW * small.depth.size * steady
        # Between views that can hardly have drifted apart, a clash is a change in the room.
        clashes = [each for n, each in zip(witnesses, seen, strict=True) if not (steady and n in bounds)]
        reshaped = total.other_shape and any(one.other_shape and one.erased + one.intruding > least for one in clashes)
        fewest = _OVERRULING_PATCHES if reshaped else 0  # a few agree by chance
        if alike := {n for n, each in zip(witnesses, seen, strict=True) if each.same_texture and each.alike >= fewest}:
            return Verdict(confirmed=True, recognised=bool(alike - close))
        retextured = total.other_texture and not steady
        contradicted = reshaped or retextured
        if not contradicted and any(each.same_shape and 2 * each.unlike <= each.alike for each in seen):
            return Verdict(confirmed=True)
        if steady and not contradicted:
            return Verdict()
        # An outside pose is seldom good enough for textures to coincide, so let the view settle first.
        for other in references.nearest(pose, witnesses, 2, within=math.inf):
            settled = _settled(references.template(other), references.thumbnail(other), graph.poses[other], view, pose)
            if settled is not None and not exceeds(separation(settled, pose), _ROUGH):
                return Verdict(confirmed=True, recognised=other not in close)
        return Verdict(contradicted=contradicted, only_added=reshaped and total.only_added and not retextured)

    def _step(self, view: DepthFrame, pose: Pose, node: int) -> tuple[float, bool]:
        """The way since the last frame, which is infinite for a leap, and whether the images belie it."""
        graph = self._graph
        if self._last is None or graph.fragments[self._last[1].node] != graph.fragments[node]:
            return math.inf, False
        last, before = self._last[0], graph.pose_of(self._last[1])
        step, seen = separation(before, pose), overlap(last.still_thumbnail, before, view.still_thumbnail, pose)
        if not seen.same_texture:
            # In a saved map, a pose that was borne out a moment ago has no reason to leap further than a robot can.
            sure = graph.fixed > 0 and self._since_confirmed < _VOUCHED_FOR_M
            too_far = step[0] > _ELSEWHERE[0] + TOP_SPEED * abs(view.frame.stamp - last.frame.stamp)
            if (belied := (sure and too_far) or _belied(last, before, view, pose, seen)) or exceeds(step, _STEP):
                return math.inf, belied
        return step[0] + _TURN_M * step[1], False

    def _seen_elsewhere(self, view: DepthFrame, pose: Pose) -> bool:
        """Whether a saved map knows the view from another spot. A wrong pose may lie where nothing denies it."""
        graph = self._graph
        saved = np.flatnonzero(np.linalg.norm(graph.poses[: graph.fixed, :3, 3] - pose[:3, 3], axis=1) < _SEARCHED_M)
        edges = recognise(self._references, view.still, view.features, saved.tolist()) if len(saved) else []
        return bool(edges) and all(
            exceeds(separation(graph.poses[e.first] @ e.offset, pose), _ELSEWHERE) for e in edges
        )


def _belied(last: DepthFrame, before: Pose, view: DepthFrame, pose: Pose, seen: Overlap) -> bool:
    """Whether two frames in a row show that the camera did not move as it is said to have."""
    # A thing that comes or goes changes the view one way only, and leaves the rest as it was.
    senseless = seen.other_shape and (seen.other_texture or not (seen.only_added or seen.only_removed))
    if not (senseless or seen.other_texture or exceeds(separation(before, pose), _STEP)):
        return False
    for guess in (pose, before):
        if (settled := _settled(last.template, last.still_thumbnail, before, view, guess)) is not None:
            return exceeds(separation(settled, pose), _ROUGH)
    return senseless or seen.other_texture


def _settled(template: Template, known: Thumbnail, known_pose: Pose, view: DepthFrame, guess: Pose) -> Pose | None:
    """The pose to which a view aligns with a known one, if their textures then agree."""
    pose = known_pose @ align(template, view.still, tidied(inverse(known_pose) @ guess), NO_PRIOR).offset
    return pose if overlap(known, known_pose, view.still_thumbnail, pose).same_texture else None
