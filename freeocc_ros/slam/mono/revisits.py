"""Finds the reference keyframes that a new keyframe shows again, and measures the similarity between the two."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.poses import Pose
from freeocc_ros.slam.alignment.sparse import match
from freeocc_ros.slam.graph.pose_graph import Edge, PoseGraph
from freeocc_ros.slam.graph.references import References
from freeocc_ros.slam.mono.fitting import FEWEST_MATCHES, Prior, fit_pose
from freeocc_ros.slam.mono.landmarks import Landmarks
from freeocc_ros.slam.mono.relocalisation import recognise, revive
from freeocc_ros.slam.mono.views import MonoView, inside
from freeocc_ros.slam.rigid import NO_PRIOR, information, inverse

_SAME_CORNER_PX = 5.0
_SAME_DEPTH = 0.1  # as a logarithm
_SAME_SHAPE = 0.7  # the share of the corners that must agree on the scale
_CELLS, _COVERED = 6, 0.5  # along each side of the image, and the share of those in view that must hold a match
_CHECKED_DRIFT, _MOST_CHECKS = 1.0, 16
_SAME_VIEW = 0.4  # between view descriptors
_UNLIKE = 0.25  # of the pairs checked
_INFORMATION = information((0.01, 0.005))


@dataclass(frozen=True)
class Revisit:
    edge: Edge  # from the reference keyframe to the new one, in the former's unit
    scale: float  # the new keyframe's unit, in the reference's
    matches: int


def find_revisits(
    graph: PoseGraph, references: References, marks: Landmarks, node: int, view: MonoView, among: list[int]
) -> list[Revisit]:
    """The best first. None is found for a keyframe that knows too few depths to tell a scale."""
    if node not in references.by_node:
        return []
    found = []
    for known, offset in recognise(references, view, among):
        # A candidate must not take a slot from the keyframes that are being tracked.
        theirs = marks if known in marks.nodes else Landmarks(graph, marks.camera)
        if revisit := _verify(theirs, revive(theirs, references, known), marks, node, view, offset):
            found.append(revisit)
    return sorted(found, key=lambda revisit: -revisit.matches)


def looks_different(joined: PoseGraph, references: References, edge: Edge) -> bool:
    """Whether keyframes near the edge's second node would lie on ones of the first's fragment that they don't show."""
    theirs, by_node = np.flatnonzero(joined.fragments == joined.fragments[edge.first]).tolist(), references.by_node
    ours = sorted(joined.drift_bounds(edge.second, _CHECKED_DRIFT).keys() & by_node.keys())
    pairs = [(node, other) for node in ours for other in references.nearest(joined.poses[node], theirs, 1, _SAME_VIEW)]
    pairs = pairs[:: 1 + len(pairs) // _MOST_CHECKS]
    unlike = sum(match(by_node[other].features, by_node[node].features) is None for node, other in pairs)
    return unlike >= max(2, _UNLIKE * len(pairs))


def _verify(theirs: Landmarks, slot: int, ours: Landmarks, node: int, view: MonoView, offset: Pose) -> Revisit | None:
    """The reference's patches must fit one pose all over the image, and both keyframes' depths must show one shape."""
    rows, guess = theirs.seen_from(slot), theirs.poses[slot] @ offset
    rows = rows[theirs.solid(rows)]
    fit = fit_pose(theirs, theirs.search(view, guess, rows), guess, Prior(guess, NO_PRIOR))
    own = ours.points_of(ours.slot_of(node))
    if not fit.sure or not len(own):
        return None
    expected = theirs.positions(rows, fit.pose)
    in_view = _cells(view.camera, view.camera.project(expected[expected[:, 2] > 0]))
    if len(_cells(view.camera, fit.matches.pixels)) < _COVERED * len(in_view):
        return None
    gaps, nearest = KDTree(ours.camera.project(own)).query(fit.matches.pixels)
    paired = gaps < _SAME_CORNER_PX
    if paired.sum() < FEWEST_MATCHES:
        return None
    ratios = np.log(theirs.positions(fit.matches.points[paired], fit.pose)[:, 2] / own[nearest[paired], 2])
    ratio = float(np.median(ratios))
    if np.mean(np.abs(ratios - ratio) < _SAME_DEPTH) < _SAME_SHAPE:
        return None
    edge = Edge(int(theirs.nodes[slot]), node, inverse(theirs.poses[slot]) @ fit.pose, _INFORMATION)
    return Revisit(edge, math.exp(ratio), len(fit.matches))


def _cells(camera: Camera, pixels: Array) -> Array:
    return np.unique(pixels[inside(camera, pixels)] * _CELLS // (camera.width, camera.height), axis=0)
