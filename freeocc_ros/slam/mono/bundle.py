"""Bundle adjustment of cameras and inverse depths. Each point has one unknown, so its Schur complement is cheap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import compiled, inlined
from freeocc_ros.slam.graph.pose_graph import Edge
from freeocc_ros.slam.rigid import from_twist, inverse, tidied, to_twist

OBSERVATION = np.dtype([("point", "i8"), ("camera", "i8"), ("ray", "f8", 2)])
"""A ray is x/z and y/z in a camera's axes."""

POINT = np.dtype(
    [
        ("host", "i8"),  # the camera on whose ray it lies
        ("ray", "f8", 2),
        ("inverse_depth", "f8"),
        ("weight", "f8"),  # 1/σ² of the inverse depth
    ]
)

_CAUCHY = 1.5  # standard deviations
_SLIP = 10.0  # standard deviations, past which an edge loses its hold: wheels slip
_DAMPING = 1e-5

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Bundle:
    poses: Array  # (K, 4, 4)
    points: Array  # (P,) POINT; those given are priors
    errors: Array  # (S,) of each observation, in standard deviations


def adjust(
    poses: Array,
    free: Array,
    points: Array,
    observations: Array,
    sigma: float,
    edges: Sequence[Edge] = (),
    steps: int = 6,
) -> Bundle:
    """Move the cameras of the mask `free`, and all points. `sigma` is an observation's error, in radians."""
    poses, fitted = poses.copy(), points.copy()
    slots = np.where(free, np.cumsum(free) - 1, -1)
    size, errors = 6 * int(free.sum()), np.zeros(len(observations))
    for step in range(steps + 1):
        hessian, gradient, coupling = np.zeros((size, size)), np.zeros(size), np.zeros((len(points), size))
        weights = points["weight"].copy()
        pulls = weights * (points["inverse_depth"] - fitted["inverse_depth"])
        # A wide kernel at first lets a poor guess see its way.
        kernel = _CAUCHY * (1.0 if step == steps else max(1.0, 2.0 ** (steps - 3 - step)))
        _accumulate(
            poses, slots, fitted, observations, sigma, kernel, hessian, gradient, coupling, weights, pulls, errors
        )
        if step == steps:
            break
        for edge in edges:
            _add_edge(edge, poses, slots, hessian, gradient)
        hessian += np.diag(_DAMPING * hessian.diagonal() + 1e-6)
        scaled = coupling / weights[:, None]
        twists = np.linalg.solve(hessian - scaled.T @ coupling, gradient - scaled.T @ pulls)
        fitted["inverse_depth"] = np.maximum(fitted["inverse_depth"] + pulls / weights - scaled @ twists, 0.0)
        for camera, twist in zip(np.flatnonzero(free), twists.reshape(-1, 6), strict=True):
            poses[camera] = tidied(poses[camera] @ from_twist(twist))
    fitted["weight"] = weights
    return Bundle(poses, fitted, errors)


def _add_edge(edge: Edge, poses: Array, slots: Array, hessian: Array, gradient: Array) -> None:
    offset = inverse(poses[edge.first]) @ poses[edge.second]
    error = to_twist(offset @ inverse(edge.offset))
    information = edge.information / (1.0 + error @ edge.information @ error / _SLIP**2)
    adjoint, (x, y, z) = np.zeros((6, 6)), offset[:3, 3]
    adjoint[:3, :3] = adjoint[3:, 3:] = offset[:3, :3]
    adjoint[3:, :3] = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]]) @ offset[:3, :3]
    ends = [(slots[edge.first], -np.eye(6)), (slots[edge.second], adjoint)]
    blocks = [(slice(6 * slot, 6 * slot + 6), jacobian) for slot, jacobian in ends if slot >= 0]
    for rows, jacobian in blocks:
        gradient[rows] -= jacobian.T @ information @ error
        for columns, other in blocks:
            hessian[rows, columns] += jacobian.T @ information @ other


@compiled
def _accumulate(
    poses: Array,
    slots: Array,
    points: Array,
    observations: Array,
    sigma: float,
    kernel: float,
    hessian: Array,
    gradient: Array,
    coupling: Array,
    weights: Array,
    pulls: Array,
    errors: Array,
) -> None:
    """Add each observation to the normal equations. Twists apply on the right, rotation first."""
    r, t, q = np.empty((3, 3)), np.empty(3), np.empty(3)
    jacobian, indices = np.empty(12), np.empty(12, np.int64)
    for s in range(len(observations)):
        p, camera = observations[s]["point"], observations[s]["camera"]
        host, rho, x, y = points[p]["host"], points[p]["inverse_depth"], points[p]["ray"][0], points[p]["ray"][1]
        a, b = poses[camera], poses[host]
        for i in range(3):
            t[i] = a[0, i] * (b[0, 3] - a[0, 3]) + a[1, i] * (b[1, 3] - a[1, 3]) + a[2, i] * (b[2, 3] - a[2, 3])
            for j in range(3):
                r[i, j] = a[0, i] * b[0, j] + a[1, i] * b[1, j] + a[2, i] * b[2, j]
            q[i] = r[i, 0] * x + r[i, 1] * y + r[i, 2] + rho * t[i]
        if q[2] < 0.05:
            errors[s] = np.inf
            continue
        u, v = q[0] / q[2], q[1] / q[2]
        du, dv = observations[s]["ray"][0] - u, observations[s]["ray"][1] - v
        errors[s] = np.hypot(du, dv) / sigma
        weight = 1.0 / (sigma**2 * (1.0 + (errors[s] / kernel) ** 2))
        for gx, gy, gz, residual in ((1.0 / q[2], 0.0, -u / q[2], du), (0.0, 1.0 / q[2], -v / q[2], dv)):
            count = 0
            if slots[camera] >= 0:
                turn = gy * q[2] - gz * q[1], gz * q[0] - gx * q[2], gx * q[1] - gy * q[0]
                count = _note(jacobian, indices, count, slots[camera], turn, (-rho * gx, -rho * gy, -rho * gz))
            if slots[host] >= 0:
                hx = gx * r[0, 0] + gy * r[1, 0] + gz * r[2, 0]
                hy = gx * r[0, 1] + gy * r[1, 1] + gz * r[2, 1]
                hz = gx * r[0, 2] + gy * r[1, 2] + gz * r[2, 2]
                turn = y * hz - hy, hx - x * hz, x * hy - y * hx
                count = _note(jacobian, indices, count, slots[host], turn, (rho * hx, rho * hy, rho * hz))
            along = gx * t[0] + gy * t[1] + gz * t[2]
            weights[p] += weight * along * along
            pulls[p] += weight * along * residual
            for i in range(count):
                weighted = weight * jacobian[i]
                gradient[indices[i]] += weighted * residual
                coupling[p, indices[i]] += weighted * along
                for j in range(count):
                    hessian[indices[i], indices[j]] += weighted * jacobian[j]


@inlined
def _note(jacobian: Array, indices: Array, count: int, slot: int, turn: Vector, shift: Vector) -> int:
    for i in range(3):
        jacobian[count + i], jacobian[count + 3 + i] = turn[i], shift[i]
        indices[count + i], indices[count + 3 + i] = 6 * slot + i, 6 * slot + 3 + i
    return count + 6
