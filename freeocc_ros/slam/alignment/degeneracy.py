"""Which motions of the camera a view leaves open, as a bare wall leaves sliding and rolling."""

import math
from collections.abc import Callable

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.slam.alignment.residuals import SHOWN
from freeocc_ros.slam.alignment.solver import SLIDING

_PROBE_RAD = 0.035  # how far a probe moves the edges, as seen from the camera
_FADED = 0.3  # of an edge's contrast
_FEWEST_LOST = 10
_LEAST_LOST_SHARE = 0.02
_SIGMAS = 3.5


def open_motions(
    by_depth: Array, by_colour: Array, travel: Array, edges: Array, contrasts: Callable[[Array], Array]
) -> Array:
    """(6, K) twists that neither depth nor colour resists. `contrasts` are the edges' after a twist.

    Noise and jagged lines fill colour's normal matrix in every direction. So each motion that depth leaves open is
    tried out, and counts as fixed only if it takes the view off its edges.
    """
    crossings, motions = _eigen(by_depth, travel)
    sliding = motions[:, crossings < SLIDING]
    if not sliding.size or len(edges) < _FEWEST_LOST:
        return sliding
    flow = sliding.T @ _flow(edges[:: 1 + len(edges) // 100, :3]) @ sliding
    candidates = sliding @ _eigen(sliding.T @ by_colour @ sliding, flow + 1e-9 * flow.trace() * np.eye(len(flow)))[1]
    here = contrasts(np.zeros(6))
    return np.asarray(candidates[:, [not _leaves(here, contrasts(_PROBE_RAD * twist)) for twist in candidates.T]])


def without(information: Array, motions: Array) -> Array:
    """Marginalise motions out: H − H·N·(Nᵀ·H·N)⁺·Nᵀ·H."""
    felt = information @ motions
    return np.asarray(information - felt @ np.linalg.pinv(motions.T @ felt, hermitian=True) @ felt.T)


def _leaves(here: Array, there: Array) -> bool:
    """A sign test, in which edges that are only noise are lost and gained alike."""
    lost = np.count_nonzero((here > SHOWN) & (there < _FADED * here))
    gained = np.count_nonzero((there > SHOWN) & (here < _FADED * there))
    needed = _FEWEST_LOST, _LEAST_LOST_SHARE * np.count_nonzero(here > SHOWN), _SIGMAS * math.sqrt(lost + gained)
    return bool(lost - gained > max(needed))


def _flow(points: Array) -> Array:
    """The quadratic form of the mean squared image motion that a twist gives to (N, 3) points."""
    jacobians = pixel_jacobians(points[:, :2] / points[:, 2:], 1.0 / points[:, 2]).reshape(-1, 6)
    return np.asarray(jacobians.T @ jacobians / len(points))


def pixel_jacobians(rays: Array, inverse_depths: Array) -> Array:
    """(N, 2, 6): how a twist of the points moves their (N, 2) normalised image coordinates."""
    x, y, w, zero = *rays.T.astype(float), inverse_depths, np.zeros(len(rays))
    rows = [[-x * y, 1.0 + x * x, -y, w, zero, -x * w], [-1.0 - y * y, x * y, x, zero, w, -y * w]]
    return np.moveaxis(np.array(rows), 2, 0)


def _eigen(matrix: Array, metric: Array) -> tuple[Array, Array]:
    """Generalised eigenvalues, and vectors of unit length under the metric. SciPy's takes long to load."""
    whitening = np.linalg.inv(np.linalg.cholesky(metric))
    values, vectors = np.linalg.eigh(whitening @ matrix @ whitening.T)
    return values, whitening.T @ vectors
