"""The RGB-D back end: each frame is aligned to a place, and becomes one when no place overlaps it enough."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose, separation
from freeocc_ros.slam.alignment import Alignment, P, align
from freeocc_ros.slam.features import detect, match
from freeocc_ros.slam.graph import MAIN, Edge, Graph, Placement
from freeocc_ros.slam.levelling import SURE_WEIGHT, Up, first_pose, measure_up
from freeocc_ros.slam.loops import NEIGHBOURLY_SLACK_M, Reach, recognise, unambiguous
from freeocc_ros.slam.memory import Snapshot
from freeocc_ros.slam.motion import NO_PRIOR, MotionModel, Prediction
from freeocc_ros.slam.places import Place, Places
from freeocc_ros.slam.pyramid import Level, Pyramid, build_pyramid
from freeocc_ros.slam.rigid import exceeds, inverse, tidied
from freeocc_ros.slam.template import MAX_DEPTH_M, Template, build_template
from freeocc_ros.slam.upkeep import Upkeep

P.update(ov=0.6, nb=4, far=0.5)
SEARCH_S = 1.0  # how long a lost camera looks for a known view before it starts a fragment
_MIN_READINGS = 0.05  # of the image
_TOP_SPEED = 2.0  # m/s


@dataclass(frozen=True)
class _Seen:
    frame: Frame
    pyramid: Pyramid


@dataclass(frozen=True)
class _Fix:
    """The last frame that had a pose."""

    seen: _Seen
    placement: Placement
    information: Array | None  # None if the frame is its node's own


class Tracker:
    drifts = True

    def __init__(self, graph: Graph, places: Places, first_fragment: int, background: bool) -> None:
        """A `first_fragment` other than the main one says that there is a map already, to be found first."""
        self._graph = graph
        self._places = places
        self._fragment = first_fragment
        self._background = background
        self._motion = MotionModel()
        self._upkeep: Upkeep | None = None
        self._last: _Fix | None = None
        self._searching_since: float | None = None

    @property
    def loops(self) -> int:
        return self._upkeep.loops if self._upkeep else 0

    def locate(self, frame: Frame) -> Placement | None:
        prediction = self._motion.predict(frame)
        if frame.depth is None:
            raise UserError("Tracking needs depth. Give a depth image, or poses with `--poses external`.")
        pyramid = build_pyramid(Level(frame.camera, cv2.cvtColor(frame.colour, cv2.COLOR_RGB2GRAY), frame.depth))
        fix = None
        if ((pyramid[0].depth > 0) & (pyramid[0].depth < MAX_DEPTH_M)).mean() >= _MIN_READINGS:
            seen = _Seen(frame, pyramid)
            fix = self._follow(seen, self._last, prediction) if self._last else self._begin(seen)
        if fix:
            self._motion.accept(frame, self._step(fix))
            self._last, self._searching_since = fix, None
        if self._upkeep:
            self._upkeep.advance()
        return fix.placement if fix else None

    def finish(self) -> None:
        if self._upkeep:
            self._upkeep.finish()

    def _step(self, fix: _Fix) -> Pose | None:
        if self._last is None or self._searching_since is not None:
            return None
        return np.asarray(inverse(self._graph.pose_of(self._last.placement)) @ self._graph.pose_of(fix.placement))

    def _follow(self, seen: _Seen, last: _Fix, prediction: Prediction) -> _Fix | None:
        fit = self._align_to_last(seen, last, prediction)
        if not fit.sound and last.information is not None:
            # The last frame overlaps this one more than its place does.
            closer = build_template(last.seen.pyramid)
            retry = self._search(closer, last.seen, seen, np.eye(4), prediction)
            if retry.usable and retry.score > fit.score + 0.05:
                last = self._last = self._settle(last.seen, last.placement, last.information, closer)
                fit = retry
        if fit.usable:
            return self._keep_overlap(seen, last.placement.node, fit)
        if prediction.measured and (elsewhere := self._reckon(seen, last, prediction)):
            return elsewhere
        return self._recover(seen, last)

    def _align_to_last(self, seen: _Seen, last: _Fix, prediction: Prediction) -> Alignment:
        template = self._places.template(last.placement.node)
        return self._search(template, last.seen, seen, last.placement.offset, prediction)

    def _search(self, template: Template, last: _Seen, seen: _Seen, start: Pose, prediction: Prediction) -> Alignment:
        """Try ever dearer guesses of the motion since `last`, which lies at `start`, until one fits well."""
        best = align(template, seen.pyramid, tidied(start @ prediction.motion), prediction.information)
        if best.sound:
            return best
        rough = match(detect(last.pyramid[-1]), detect(seen.pyramid[-1]))
        other = align(template, seen.pyramid, start @ rough.offset if rough else start, NO_PRIOR)
        return other if other.score > best.score + 0.03 else best

    def _keep_overlap(self, seen: _Seen, node: int, fit: Alignment) -> _Fix:
        """Stay with a place, go over to a known one, or make a new one."""
        placement = Placement(node, fit.offset)
        if _serves(fit, P["ov"]):
            return _Fix(seen, placement, fit.information)
        pose = self._graph.pose_of(placement)
        edges = []
        for other in self._neighbours(node, pose):
            guess = tidied(inverse(self._graph.poses[other]) @ pose)
            second = align(self._places.template(other), seen.pyramid, guess, fit.information * 1e-2)
            if not second.convincing or exceeds(separation(second.offset, guess), (0.15, 0.1)):
                continue
            if _serves(second, P["ov"] + 0.05):
                if not self._graph.linked(node, other):
                    self._graph.connect(
                        Edge(other, node, second.offset @ inverse(fit.offset), 0.5 * second.information)
                    )
                return _Fix(seen, Placement(other, second.offset), second.information)
            edges.append((other, second))
        fix = self._settle(seen, placement, fit.information, build_template(seen.pyramid))
        for other, second in edges:
            self._graph.connect(Edge(other, fix.placement.node, second.offset, second.information))
        return fix

    def _neighbours(self, node: int, pose: Pose) -> list[int]:
        near = self._graph.slack_from(node, NEIGHBOURLY_SLACK_M).keys()
        if min(near) < self._graph.fixed:
            near = near | range(self._graph.fixed)
        return self._places.nearest(pose, near - {node}, count=P["nb"], within=1.5)

    def _reckon(self, seen: _Seen, last: _Fix, prediction: Prediction) -> _Fix | None:
        """Go by odometry where the images have nothing in common, unless it has leapt."""
        if separation(np.eye(4), prediction.motion)[0] > _reach(last, seen):
            return None
        placement = Placement(last.placement.node, last.placement.offset @ prediction.motion)
        return self._settle(seen, placement, prediction.information, build_template(seen.pyramid))

    def _recover(self, seen: _Seen, last: _Fix) -> _Fix | None:
        graph, stamp = self._graph, seen.frame.stamp
        pose, reach = graph.pose_of(last.placement), _reach(last, seen)
        near = np.linalg.norm(graph.poses[:, :3, 3] - pose[:3, 3], axis=1) < reach + 1.0
        among = np.flatnonzero(near & (graph.fragments == graph.fragments[last.placement.node])).tolist()
        edges = recognise(self._places, seen.pyramid, detect(seen.pyramid[-1]), among)
        if self._searching_since is None:
            self._searching_since = stamp
        if edges and unambiguous(graph, edges):
            return _Fix(seen, Placement(edges[0].first, edges[0].offset), edges[0].information)
        if 0.0 <= stamp - self._searching_since < SEARCH_S:
            return None
        fix = self._begin(seen)
        self._upkeep.finder.reaches[fix.placement.node] = Reach(last.placement, reach)
        return fix

    def _begin(self, seen: _Seen) -> _Fix:
        """Start a fragment."""
        odometry, template = seen.frame.odometry_pose, build_template(seen.pyramid)
        if self._upkeep is None:
            owns_frame = self._fragment == MAIN and odometry is None
            self._upkeep = Upkeep(self._graph, self._places, self._background, owns_frame)
        up = measure_up(seen.frame, template[-1].surfaces, None)
        node = self._graph.add_root(first_pose(up.direction) if odometry is None else odometry, self._fragment)
        self._fragment += 1
        return self._remember(node, seen, template, up)

    def _settle(self, seen: _Seen, placement: Placement, information: Array, template: Template) -> _Fix:
        """Make a frame a place."""
        graph = self._graph
        node = graph.add(Placement(placement.node, tidied(placement.offset)), information)
        members = graph.nodes[graph.fragments == graph.fragments[node]]
        level = members["up_weight"].max() >= SURE_WEIGHT or (graph.fixed and graph.fragments[node] == MAIN)
        up = measure_up(seen.frame, template[-1].surfaces, graph.poses[node][2, :3] if level else None)
        return self._remember(node, seen, template, up)

    def _remember(self, node: int, seen: _Seen, template: Template, up: Up) -> _Fix:
        self._graph.nodes["up"][node], self._graph.nodes["up_weight"][node] = up.direction, up.weight
        self._places.add(node, Place(Snapshot.of(seen.pyramid[-1]), template))
        self._upkeep.offer(node)
        return _Fix(seen, Placement(node, np.eye(4)), None)


def _serves(fit: Alignment, overlap: float) -> bool:
    return fit.overlap >= overlap and separation(np.eye(4), fit.offset)[0] < P["far"]


def _reach(last: _Fix, seen: _Seen) -> float:
    """How far the camera can have gone. If the clock has stepped back, anywhere."""
    elapsed = seen.frame.stamp - last.seen.frame.stamp
    return 1.0 + _TOP_SPEED * elapsed if elapsed >= 0.0 else math.inf
