"""DROID-SLAM as a front end of the slam stage."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame
from freeocc_ros.slam.alignment.depth_frame import DepthFrame
from freeocc_ros.slam.droid.depth import filtered_depth, has_changed, reduced_colour
from freeocc_ros.slam.droid.install import Install
from freeocc_ros.slam.droid.session import UNSURE, OutOfMemoryError, Session
from freeocc_ros.slam.droid.track import DroidKeyframe, Track
from freeocc_ros.slam.droid.units import Units
from freeocc_ros.slam.front_end import Estimate, Failure
from freeocc_ros.slam.graph.pose_graph import PoseGraph, RelativePose
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.mono.triangulator import enlarged

logger = logging.getLogger(__name__)

SETTLING = 4
"""So many newest keyframes still move too much to be fused."""
PATIENCE = 30
"""Frames. A frame with its own depth waits no longer than this to settle, or a camera at rest would map nothing."""

_REST_FRAMES = 60
_KEYFRAMES_PER_ADJUSTMENT = 16
_ROUNDS, _STEPS = 4, 2  # short rounds, so that a camera that moves off is not missed for long
_REVISIONS_PER_FRAME = 2


@dataclass(frozen=True)
class Handover:
    frame: Frame
    relative: RelativePose
    variance: Array | None = None
    revised: bool = False  # its view was handed over before, with another depth


class DroidFrontEnd:
    drifts = True
    loops = 0  # DROID does not tell

    def __init__(
        self, install: Install, config: Config, graph: PoseGraph, references: References, first: Frame, live: bool
    ) -> None:
        with_depth = self._with_depth = first.depth is not None
        graph.scaled = with_depth
        self._graph = graph
        self._references = references
        self._live = live
        self._track = Track(graph, lambda: Session(install, config.droid.buffer, first.camera, with_depth), with_depth)
        self._units = Units(graph, config.robot.camera_height, first)
        self._last = first
        self._frames = self._resting = self._unadjusted = self._rounds_owed = 0
        self._waiting: deque[tuple[int, Handover]] = deque()  # with the count of frames at which each came
        self._due: list[Handover] = []
        self._revising: list[DroidKeyframe] = []
        self._begun = self._ended = False  # begun: the graph is in step with this session

    def locate(self, frame: Frame) -> Estimate | Failure:
        relative = self._follow_frame(frame)
        return Estimate(relative) if relative else "lost"

    def _follow_frame(self, frame: Frame) -> RelativePose | None:
        track = self._track
        self._frames += 1
        if track.session.full:
            self._make_room()
        is_keyframe, self._last = track.add(frame), frame
        if not track.session.ready:
            return None
        self._resting = 0 if is_keyframe else self._resting + 1
        self._unadjusted += is_keyframe
        if is_keyframe or not self._begun:
            self._follow(new_unit=not self._begun)
        else:
            self._adjust_at_rest()
        if not self._begun:
            return None
        if not is_keyframe:
            return track.locate(frame, len(track.keys) - 1)
        self._remember(track.nodes[-1], frame)
        return RelativePose(track.nodes[-1], np.eye(4))

    def keep(self, frame: Frame, relative: RelativePose) -> None:
        """Hand this frame over with its own depth, once its pose has settled."""
        if self._with_depth:
            self._waiting.append((self._frames, Handover(frame, relative)))

    def handovers(self) -> list[Handover]:
        """What is now fit to be fused."""
        unsettled = [] if self._ended else self._track.nodes[-SETTLING:]
        while self._waiting:
            came, handover = self._waiting[0]
            if unsettled and handover.relative.node >= unsettled[0] and self._frames - came < PATIENCE:
                break
            self._due.append(self._waiting.popleft()[1])
        if not self._with_depth and self._begun:
            self._collect_depths(everything=self._ended)
        due, self._due = self._due, []
        return due

    def finish(self) -> None:
        if self._begun:
            self._adjust(lambda: self._track.session.terminate(self._last))
        self._ended = True

    def _follow(self, new_unit: bool) -> None:
        track, known = self._track, len(self._graph)
        if not track.follow(new_unit):
            logger.warning("DROID-SLAM diverged. It starts over from its last keyframes.")
            self._start_over()
            return
        self._begun = True
        if not known:
            for key, node in zip(track.keys[:-1], track.nodes, strict=False):
                self.keep(key.frame or self._last, RelativePose(node, np.eye(4)))
        self._units.observe(track, len(track.keys) - UNSURE)
        self._revising = [k for k in track.keys if k.fused is not None and has_changed(k.fused, np.asarray(k.coarse))]

    def _adjust(self, adjustment: Callable[[], None]) -> None:
        try:
            adjustment()
        except OutOfMemoryError as error:
            logger.warning("%s The bundle adjustment was cut short, so loops may be left open.", error)
        self._follow(new_unit=True)

    def _adjust_at_rest(self) -> None:
        if self._resting >= _REST_FRAMES and self._unadjusted >= _KEYFRAMES_PER_ADJUSTMENT:
            self._unadjusted, self._rounds_owed = 0, _ROUNDS
        if self._resting >= _REST_FRAMES and self._rounds_owed:
            self._rounds_owed -= 1
            self._adjust(lambda: self._track.session.adjust(_STEPS))

    def _make_room(self) -> None:
        logger.info(
            "DROID-SLAM's buffer is full. It goes on from its last keyframes, and closes no loop with the rest."
        )
        if not self._live:  # a live camera would be far away by the end of it
            self._adjust(lambda: self._track.session.terminate(self._last))
        if self._begun:
            if not self._with_depth:
                self._collect_depths(everything=not self._live)
            self._start_over()

    def _start_over(self) -> None:
        self._begun, self._revising = False, []
        self._track.start_over()

    def _collect_depths(self, everything: bool) -> None:
        keys = self._track.keys
        settled, usable = (len(keys), len(keys)) if everything else (len(keys) - SETTLING, len(keys) - UNSURE)
        chosen = self._revising if everything else self._revising[:_REVISIONS_PER_FRAME]
        self._revising = self._revising[len(chosen) :]
        for slot, (key, node) in enumerate(zip(keys[:settled], self._track.nodes, strict=False)):
            if key.fused is None or key in chosen:
                found = filtered_depth(self._track, self._graph, slot, usable)
                revised, key.fused, frame = key.fused is not None, key.coarse, key.frame
                if revised or frame is None:
                    colour = reduced_colour(self._track, slot)
                    frame = Frame(key.stamp, found.camera, colour, None, odometry_pose=key.odometry_pose)
                depth, variance = enlarged(found, frame.camera)
                self._due.append(
                    Handover(replace(frame, depth=depth), RelativePose(node, np.eye(4)), variance, revised)
                )
                self._remember(node, self._due[-1].frame)

    def _remember(self, node: int, frame: Frame) -> None:
        if self._graph.scaled:
            self._references.add_if_new(RelativePose(node, np.eye(4)), DepthFrame(frame))
