"""Holds each posed view against what was seen before. One that contradicts most of it has a wrong pose."""

import math
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment.dense import align
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.alignment.overlap import Overlap, overlap
from freeocc_ros.slam.alignment.thumbnail import Thumbnail
from freeocc_ros.slam.graph.loops import LARGEST_TIE, LOCAL_DRIFT_M
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.rigid import NO_PRIOR, exceeds, inverse, tidied

_WITNESSES = 4
_STEP = (0.3, math.radians(20.0))  # from one frame to the next
_CHECK_EVERY = (0.1, math.radians(5.0))
_VOUCHED_FOR_M = 1.5
_TURN_M = 0.3  # what a radian counts for
_SUSPECT_S = 1.0


@dataclass(frozen=True)
class Verdict:
    confirmed: bool = False  # some earlier view agrees with it
    recognised: bool = False  # and in its texture too
    contradicted: bool = False
    only_added: bool = False  # what contradicts it could be a new thing in an unchanged room


class MapCheck:
    """A room may change as it likes under a pose that is borne out: by texture that has stayed where it was, or by
    the camera's having come steadily from a spot where it was."""

    def __init__(self, graph: PoseGraph, references: References) -> None:
        self._graph = graph
        self._references = references
        self._last: tuple[Thumbnail, RelativePose] | None = None  # the last view that passed
        self._checked: RelativePose | None = None  # the last that was held against the map
        self._contradicted_at: float | None = None  # while views fail
        self.since_confirmed = self.since_recognised = math.inf  # metres of travel

    def passes(self, view: DepthFrame, relative: RelativePose) -> bool:
        graph, stamp = self._graph, view.frame.stamp
        pose, steady, carried_off = graph.pose_of(relative), False, False
        if self._last and graph.fragments[self._last[1].node] == graph.fragments[relative.node]:
            before = graph.pose_of(self._last[1])
            step, seen = separation(before, pose), overlap(self._last[0], before, view.still_thumbnail, pose)
            # A thing that comes or goes changes the view one way only, and leaves the floor as it was.
            one_thing = (seen.only_added or seen.only_removed) and not seen.other_texture
            carried_off = seen.other_shape and not (seen.same_texture or one_thing)
            steady = not (carried_off or exceeds(step, _STEP) or self._contradicted_at is not None)
        way = step[0] + _TURN_M * step[1] if steady else math.inf
        self.since_confirmed, self.since_recognised = self.since_confirmed + way, self.since_recognised + way
        if not steady or self._checked is None or exceeds(separation(graph.pose_of(self._checked), pose), _CHECK_EVERY):
            self._checked = relative
            verdict = self.verdict(view, pose, relative.node, distant_only=steady)
            excused = steady and (verdict.only_added or self.since_confirmed < _VOUCHED_FOR_M)
            if (verdict.contradicted and not excused) or (carried_off and not verdict.confirmed):
                self._contradicted_at = stamp
                return False
            suspect = self._contradicted_at is not None and 0.0 <= stamp - self._contradicted_at < _SUSPECT_S
            if suspect and not verdict.confirmed:
                return False
            self.since_confirmed = 0.0 if verdict.confirmed else self.since_confirmed
            self.since_recognised = 0.0 if verdict.recognised else self.since_recognised
        self._last, self._contradicted_at = (view.still_thumbnail, relative), None
        return True

    def verdict(self, view: DepthFrame, pose: Pose, node: int, distant_only: bool) -> Verdict:
        """Of the references in a node's fragment. Those that are not distant from it share any error that it has."""
        graph, references, small = self._graph, self._references, view.still_thumbnail
        among = graph.fragments == graph.fragments[node]
        if distant_only:
            among[[other for other in graph.drift_bounds(node, LOCAL_DRIFT_M) if other >= graph.fixed]] = False
        witnesses = references.in_view(small.camera, pose, np.flatnonzero(among).tolist(), _WITNESSES)
        seen = [overlap(references.thumbnail(other), graph.poses[other], small, pose) for other in witnesses]
        if any(each.same_texture for each in seen):
            return Verdict(confirmed=True, recognised=True)
        total = sum(seen, Overlap())
        if not (total.other_shape and any(each.other_shape for each in seen)):
            return Verdict(confirmed=any(each.same_shape for each in seen))
        confirmed = self._fits_nearby(view, pose, witnesses)
        return Verdict(confirmed, confirmed, not confirmed, total.only_added)

    def _fits_nearby(self, view: DepthFrame, pose: Pose, witnesses: list[int]) -> bool:
        """An outside pose is seldom good enough for textures to coincide, so let the view settle first."""
        for other in self._references.nearest(pose, witnesses, 1, within=2.0):
            known, guess = self._graph.poses[other], tidied(inverse(self._graph.poses[other]) @ pose)
            offset = align(self._references.template(other), view.still, guess, NO_PRIOR).offset
            seen = overlap(self._references.thumbnail(other), known, view.still_thumbnail, known @ offset)
            return seen.same_texture and not exceeds(separation(offset, guess), LARGEST_TIE)
        return False
