"""The camera's pose in a saved map: a Kalman filter while it is known, and a search while it is not."""

import logging
import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.frames import OdometryFix
from freeocc_ros.core.poses import OPTICAL_IN, Pose, separation
from freeocc_ros.slam.alignment.dense import Quality, align
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.graph.loops import LARGEST_TIE, recognise
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.gravity import first_pose
from freeocc_ros.slam.localisation.initial_pose import UNMOVED, InitialPose, base_in_camera
from freeocc_ros.slam.localisation.matching import Registration, Support, judge, register, slide
from freeocc_ros.slam.localisation.search import Hint, Outcome, Search, yaw_of
from freeocc_ros.slam.localisation.surfels import Scan, SurfaceMap
from freeocc_ros.slam.motion import odometry_drift
from freeocc_ros.slam.rigid import NO_PRIOR, carried, exceeds, from_twist, information, inverse, tidied, to_twist

logger = logging.getLogger(__name__)

TRUSTED_SIGMA_M = 0.2
"""Along the direction in which the position is least known."""

_BODY = inverse(OPTICAL_IN["body"])
_SPACING = (0.25, math.radians(15.0))  # of the scans that are kept
_WINDOW = 24  # scans
_MOST_IN_HINDSIGHT = 600  # frames
_JUDGED = 6  # the last scans, which together may refute the pose
_SEARCH_EVERY_S = 5.0  # if the camera stands still
_NEW_VIEWS_ASKED = 40
_VAGUE_M = 0.04
_UNMOVED = (0.06, math.radians(2.5))
_JITTER = np.linalg.inv(information((0.004, 0.002)))  # of the tracker, from one frame to the next
_MAP_ERROR = np.linalg.inv(information((0.02, 0.01)))
_OLD_VIEW = np.linalg.inv(information((0.03, 0.015)))


@dataclass(frozen=True)
class Belief:
    pose: Pose  # map_from_camera
    covariance: Array  # of a twist in the camera's axes

    @property
    def sigma(self) -> float:
        return math.sqrt(np.linalg.eigvalsh(self.covariance[3:, 3:])[-1])

    def after(self, step: Pose) -> "Belief":
        covariance = carried(self.covariance, inverse(step)) + odometry_drift(step) + _JITTER
        return Belief(tidied(self.pose @ step), covariance)

    def given(self, pose: Pose, information: Array) -> "Belief":
        covariance = np.linalg.inv(np.linalg.inv(self.covariance) + information)
        step = covariance @ information @ to_twist(inverse(self.pose) @ pose)
        return Belief(self.pose @ from_twist(step), 0.5 * (covariance + covariance.T))


@dataclass(frozen=True)
class _Kept:
    scan: Scan
    local: Pose


class Localiser:
    """It is given the camera's steps, which add up to a pose in a local frame. With `background`, it searches on a
    thread that nothing waits for. Without, it also places the frames that it took to be found."""

    def __init__(self, surface: SurfaceMap, graph: PoseGraph, references: References, background: bool) -> None:
        self.sure = False
        self.ambiguous = False  # the last search found two places that fit
        self.surface = surface
        self.in_hindsight: list[tuple[float, Pose]] = []  # stamps and poses of frames that came before a find
        self._search = Search(surface)
        self._old_poses = graph.poses[: graph.fixed].copy()
        self._old_views = References(graph, {n: one for n, one in references.by_node.items() if n < graph.fixed})
        self._asked: set[int] = set()
        self._executor = ThreadPoolExecutor(1, "search") if background else None
        self._running: tuple[Future[Outcome], Pose] | None = None
        self._local = np.eye(4)
        self._belief: Belief | None = None
        self._window: deque[_Kept] = deque(maxlen=_WINDOW)
        self._unplaced: deque[tuple[float, _Kept]] = deque(maxlen=0 if background else _MOST_IN_HINDSIGHT)
        self._supports: deque[Support] = deque(maxlen=_JUDGED)
        self._unsearched, self._searched_at = 0, -math.inf
        self._earlier: OdometryFix | None = None
        self._given: InitialPose | None = None  # until a frame comes for it
        self._hint: tuple[InitialPose, Pose] | None = None  # with local_from_base

    def start_from(self, pose: InitialPose) -> None:
        """It holds for the next frame, and is checked against the map like any other pose."""
        self._given = pose

    def go_on_from(self, fix: OdometryFix) -> None:
        """Where a localiser before this one stopped. Odometry bridges the gap, if it has run on."""
        self._earlier = fix

    def assume(self, pose: Pose) -> None:
        """Take a pose from the graph, for a later view to bear out."""
        self._belief = Belief(pose, 25.0 * _MAP_ERROR)

    def update(self, view: DepthFrame, step: Pose | None, up: Array, steady: bool, search: bool) -> Belief | None:
        """The pose, if it is trusted. `step` is last_from_now, if known, and `steady` if the images bear it out."""
        self._advance(view, step, steady)
        scan = Scan.of_view(view.still_thumbnail, self.surface.cell)
        fresh = not self._window or exceeds(separation(self._window[-1].local, self._local), _SPACING)
        if fresh and len(scan):
            self._window.append(_Kept(scan, self._local))
            self._unsearched += 1
        if self._belief:
            self._follow(self._belief, view, scan, fresh)
        if search and not self.sure:
            self._look(view, scan, up)
        if not (self.sure and self._belief):
            self._unplaced.append((view.frame.stamp, _Kept(scan, self._local)))
            return None
        self._look_back(self._belief)
        return Belief(self._belief.pose, self._belief.covariance + _MAP_ERROR)

    def _advance(self, view: DepthFrame, step: Pose | None, steady: bool) -> None:
        if step is None:
            self._belief = self._hint = None
        else:
            self._local = tidied(self._local @ step)
            self._belief = self._belief and self._belief.after(step)
        if step is None or not steady:
            self._doubt()
        if (fix := self._earlier) and (odometry := view.frame.odometry_pose) is not None:
            self._belief = Belief(fix.pose, _MAP_ERROR).after(inverse(fix.odometry_pose) @ odometry)
            self._remember(self._belief)
        self._earlier = None
        if self._given:
            self._hint, self._given = (self._given, self._local @ base_in_camera(view.frame)), None
            self.sure, self._belief, self._running, self._searched_at = False, None, None, -math.inf

    def _doubt(self) -> None:
        """What was seen before may have been seen elsewhere."""
        if self.sure and self._belief:
            self._remember(self._belief)
        self.sure, self._running = False, None
        self._window.clear()
        self._unplaced.clear()
        self._supports.clear()

    def _remember(self, belief: Belief) -> None:
        """As a hint for the search."""
        base, sigma = belief.pose @ _BODY, belief.sigma
        tolerance = UNMOVED[0] + 3.0 * sigma, UNMOVED[1] + sigma
        self._hint = InitialPose(base[0, 3], base[1, 3], yaw_of(base), tolerance), self._local @ _BODY

    def _follow(self, belief: Belief, view: DepthFrame, scan: Scan, fresh: bool) -> None:
        found, support = self._measure(belief, scan, fresh)
        if not self.sure:
            metres, radians = separation(belief.pose, found.pose)
            unmoved = not exceeds((metres, radians), _UNMOVED) and support.agreed >= 100 and support.shape >= 0.8
            self.sure = _fits(support) and (support.recognised or (unmoved and belief.sigma < TRUSTED_SIGMA_M / 2))
            if not self.sure:
                self._belief = None if _refutes(support) else belief
                return
        self._belief = belief.given(found.pose, found.information) if _fits(support) else belief
        if fresh:
            self._belief = self._by_old_view(self._belief, view)
            self._supports.append(support)
        if _refutes(sum(self._supports, Support())) or (support.other_texture and support.shape < 0.5):
            self._doubt()
            self._belief = None
        elif self._belief.sigma > TRUSTED_SIGMA_M:
            self._doubt()

    def _measure(self, belief: Belief, scan: Scan, may_slide: bool) -> tuple[Registration, Support]:
        vague = belief.sigma > _VAGUE_M
        found = register(self.surface, scan, belief.pose, (2, 2, 1, 1, 1, 1) if vague else (1, 1, 1))
        if vague and may_slide:
            found = slide(self.surface, scan, found, 4)
        return found, judge(self.surface, scan, found.pose)

    def _look_back(self, belief: Belief) -> None:
        """Run the filter backwards over the frames that led here, for as long as it stays sure."""
        local = self._local
        while self._unplaced:
            stamp, kept = self._unplaced.pop()
            belief, local = belief.after(inverse(local) @ kept.local), kept.local
            found, support = self._measure(belief, kept.scan, may_slide=False)
            belief = belief.given(found.pose, found.information) if _fits(support) else belief
            if _refutes(support) or belief.sigma > TRUSTED_SIGMA_M / 2:
                self._unplaced.clear()
            else:
                self.in_hindsight.append((stamp, belief.pose))

    def _by_old_view(self, belief: Belief, view: DepthFrame) -> Belief:
        for node in self._old_views.nearest(belief.pose, self._old_views.by_node, 1, within=1.0):
            guess = tidied(inverse(self._old_poses[node]) @ belief.pose)
            fit = align(self._old_views.by_node[node].template(), view.still, guess, NO_PRIOR)
            if fit.quality >= Quality.GOOD and not (
                fit.degenerate or exceeds(separation(fit.offset, guess), LARGEST_TIE)
            ):
                return belief.given(self._old_poses[node] @ fit.offset, np.linalg.inv(_OLD_VIEW))
        return belief

    def _look(self, view: DepthFrame, scan: Scan, up: Array) -> None:
        stamp = view.frame.stamp
        due = self._unsearched >= min(2, len(self._window)) or not 0.0 <= stamp - self._searched_at < _SEARCH_EVERY_S
        if self._running is None and due and self._window:
            self._unsearched, self._searched_at = 0, stamp
            back, level = inverse(self._local), first_pose(up)
            scans = [scan, *(kept.scan.moved(back @ kept.local) for kept in reversed(self._window))]
            job = view, Scan.joined(scans, self.surface.cell), level, self._hint_in(level)
            if self._executor is None:
                self._take(self._find(*job), self._local)
                return
            self._running = self._executor.submit(self._find, *job), self._local
        if self._running and self._running[0].done():
            (future, local), self._running = self._running, None
            self._take(future.result(), local)

    def _find(self, view: DepthFrame, scan: Scan, level: Pose, hint: Hint | None) -> Outcome:
        return self._search.run(scan, level, hint, lambda: self._recognise(view, hint))

    def _recognise(self, view: DepthFrame, hint: Hint | None) -> list[Pose]:
        """An old view's corners take a while to find, so each search adds a few views to those that it asks."""
        waiting = np.array(sorted(self._old_views.by_node.keys() - self._asked), int)
        if hint:
            waiting = waiting[np.argsort(np.hypot(*(self._old_poses[waiting, :2, 3] - (hint.x, hint.y)).T))]
        self._asked.update(waiting[:_NEW_VIEWS_ASKED].tolist())
        edges = recognise(self._old_views, view.still, view.features, sorted(self._asked))
        return [self._old_poses[edge.first] @ edge.offset for edge in edges]

    def _take(self, outcome: Outcome, local: Pose) -> None:
        self.ambiguous = outcome.ambiguous
        if found := outcome.found:
            belief = Belief(found.pose, np.linalg.inv(found.registration.information) + _MAP_ERROR)
            self._belief, self.sure, self._hint = belief.after(inverse(local) @ self._local), True, None
            self._supports.append(found.support)
            logger.info("Found the camera in the map, at (%.2f, %.2f).", *self._belief.pose[:2, 3])

    def _hint_in(self, level: Pose) -> Hint | None:
        """Carried along to the present camera. An error in its yaw grows with the way from there."""
        if self._hint is None:
            return None
        said, local_from_base = self._hint
        base = level @ inverse(self._local) @ local_from_base
        yaw = said.yaw - yaw_of(base)
        x, y, _ = from_twist(np.array([0.0, 0.0, yaw, 0.0, 0.0, 0.0]))[:3, :3] @ base[:3, 3]
        metres, radians = said.tolerance
        return Hint(said.x - x, said.y - y, yaw, (metres + radians * math.hypot(x, y), radians))


def _fits(support: Support) -> bool:
    return support.same_texture or not (support.other_texture or support.conflicting > max(support.agreed, 30))


def _refutes(support: Support) -> bool:
    return not support.same_texture and (support.other_texture or support.conflicting > max(support.agreed, 150))
