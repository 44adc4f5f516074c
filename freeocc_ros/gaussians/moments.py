"""Comparing and combining two Gaussians."""

from typing import Any

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.jit import inlined
from freeocc_ros.core.updates import UNTAGGED

HUE_SPREAD = 0.05
"""A difference in the share of red or green that counts like one standard deviation of position."""
UNSEEN_GREY = 128
"""Each channel of a Gaussian that only depth has seen. It matches any hue, and gives way to any colour."""


@inlined
def outer(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """In the order of a Gaussian's `covariance`."""
    return x * x, x * y, x * z, y * y, y * z, z * z


@inlined
def _offset(first: Any, second: Any) -> tuple[Any, Any, Any]:
    a, b = first["mean"], second["mean"]
    return b[0] - a[0], b[1] - a[1], b[2] - a[2]


@inlined
def distance(first: Any, second: Any, noise: Any) -> Any:
    """Squared, by Mahalanobis, over position and hue. `noise` is the covariance of the error in their offset."""
    p, q, (x, y, z) = first["covariance"], second["covariance"], _offset(first, second)
    xx, yy, zz = p[0] + q[0] + noise[0], p[3] + q[3] + noise[3], p[5] + q[5] + noise[5]
    xy, xz, yz = p[1] + q[1] + noise[1], p[2] + q[2] + noise[2], p[4] + q[4] + noise[4]
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    form = a * x * x + (xx * zz - xz * xz) * y * y + (xx * yy - xy * xy) * z * z
    form += np.float32(2.0) * (b * x * y + c * x * z + (xy * xz - xx * yz) * y * z)
    (red, green), (other_red, other_green) = _hue(first["colour"]), _hue(second["colour"])
    hue = ((red - other_red) ** 2 + (green - other_green) ** 2) * np.float32(HUE_SPREAD**-2)
    return form / (xx * a + xy * b + xz * c) + hue * (has_colour(first) & has_colour(second))


@inlined
def has_colour(gaussian: Any) -> Any:
    colour = gaussian["colour"]
    return (colour[0] != UNSEEN_GREY) | (colour[1] != UNSEEN_GREY) | (colour[2] != UNSEEN_GREY)


@inlined
def _hue(colour: Array) -> tuple[Any, Any]:
    """Shares of red and green, which exposure leaves alone. The offset keeps the noise of dark pixels grey."""
    red, green, blue = np.float32(colour[0] + 16), np.float32(colour[1] + 16), np.float32(colour[2] + 16)
    share = np.float32(1.0) / (red + green + blue)
    return red * share, green * share


@inlined
def blend(held: Any, other: Any) -> None:
    """Give `held` the moments of the weighted pair."""
    held["weight"] += other["weight"]
    share = other["weight"] / held["weight"]
    keep, offset = np.float32(1.0) - share, _offset(held, other)
    between = outer(*offset)
    tint = (share if has_colour(held) else np.float32(1.0)) * has_colour(other)
    for k in range(6):
        held["covariance"][k] = keep * (held["covariance"][k] + share * between[k]) + share * other["covariance"][k]
    for axis in range(3):
        held["mean"][axis] += share * offset[axis]
        colour = (np.float32(1.0) - tint) * np.float32(held["colour"][axis]) + tint * np.float32(other["colour"][axis])
        held["colour"][axis] = np.int32(colour + np.float32(0.5))
    held["closest"] = min(held["closest"], other["closest"])


@inlined
def absorb(held: Any, other: Any) -> None:
    """Merge two Gaussians of the map."""
    if other["patch"] != UNTAGGED and (held["patch"] == UNTAGGED or other["weight"] > held["weight"]):
        held["patch"] = other["patch"]
    held["log_odds"] = max(held["log_odds"], other["log_odds"])
    held["support"] = max(held["support"], other["support"])
    held["last_seen"] = max(held["last_seen"], other["last_seen"])
    blend(held, other)
