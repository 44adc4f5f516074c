"""Spreads a loop's scale error over the keyframes, which the rigid pose-graph optimiser cannot do.

Each node has a position p and a log scale s, and rotations are held. An edge from i to j, whose step is d in the map's
axes, asks that p_j - p_i = exp(s_i) d and s_j = s_i. The loop asks that s_j - s_i = log(scale) instead.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from freeocc_ros.core.arrays import Array
from freeocc_ros.slam.graph.pose_graph import PoseGraph
from freeocc_ros.slam.mono.revisits import Revisit

TIED, UNTIED, MEASURED = 0.015, 0.4, 1e-4
"""Standard deviations of the change in log scale at a keyframe: with known depths, without, and with odometry."""

_LOOP_SIGMA = 0.04
_STEP_SIGMA = 0.1  # of a step's length; it stands in for the drift in rotation too
_STEPS = 8


@dataclass(frozen=True)
class ScaleDrift:
    factors: Array  # (N,) by which the lengths at each node grow
    positions: Array  # (N, 3) with the steps so stretched, and the loop still open
    surprise: float  # the length of the vector of all changes in scale, in standard deviations


def spread_scale(graph: PoseGraph, free: Array, sigmas: Mapping[int, float], revisit: Revisit) -> ScaleDrift:
    """Only the nodes of the mask `free` change. `sigmas` are by node, of its scale against the earlier ones'."""
    pairs = np.array([(edge.first, edge.second) for edge in graph.edges])
    pairs = pairs[free[pairs].any(axis=1)]
    parents, start = graph.nodes["parent"], graph.poses[:, :3, 3]
    scale_sigmas = np.array([sigmas.get(j, TIED) if parents[j] == i else TIED for i, j in pairs.tolist()])
    loop = revisit.edge
    steps = np.vstack([start[pairs[:, 1]] - start[pairs[:, 0]], graph.poses[loop.first, :3, :3] @ loop.offset[:3, 3]])
    firsts, seconds = np.vstack([pairs, (loop.first, loop.second)]).T
    nodes = sparse.identity(len(graph), format="csr")
    difference = nodes[seconds] - nodes[firsts]
    of_first, change = nodes[firsts][:, free], difference[:, free]
    wanted, scale_weights = np.r_[np.zeros(len(pairs)), math.log(revisit.scale)], 1 / np.r_[scale_sigmas, _LOOP_SIGMA]
    lengths = np.linalg.norm(steps, axis=1)
    lengths += np.median(lengths) + 1e-6
    held = difference[:, ~free] @ start[~free]

    scale_rows = sparse.diags(scale_weights) @ change
    logs = _least_squares(scale_rows, scale_weights * wanted)
    for _ in range(_STEPS):
        # Linearised about s0: p_j - p_i - exp(s0) d s = exp(s0) d (1 - s0).
        growth = np.exp(before := of_first @ logs)
        weights = 1.0 / (_STEP_SIGMA * lengths * growth)
        along = (weights * growth)[:, None] * steps
        moves = sparse.block_diag([sparse.diags(weights) @ change] * 3)
        stretches = sparse.vstack([sparse.diags(-along[:, axis]) @ of_first for axis in range(3)])
        targets = along * (1.0 - before[:, None]) - weights[:, None] * held
        rows = sparse.bmat([[stretches, moves], [scale_rows, None]])
        step = _least_squares(rows, np.r_[targets.T.ravel(), scale_weights * wanted])[: len(logs)] - logs
        logs += step / max(1.0, 2.0 * np.abs(step).max())
        if np.abs(step).max() < 0.005:
            break

    factors, positions = np.ones(len(graph)), start.copy()
    factors[free] = np.exp(logs)
    positions[free] = _least_squares(change[:-1], (factors[firsts, None] * steps - held)[:-1], start[free])
    return ScaleDrift(factors, positions, float(np.linalg.norm(scale_weights * (change @ logs - wanted))))


def _least_squares(rows: sparse.spmatrix, targets: Array, rest: Array | float = 0.0) -> Array:
    """Unknowns that no row settles stay at `rest`."""
    normal = rows.T @ rows + 1e-9 * sparse.identity(rows.shape[1])
    return np.asarray(spsolve(normal.tocsc(), rows.T @ targets + 1e-9 * rest))
