"""A small stand-in for Nav2, set up by config/nav2.yaml. It sees the 2D grid and the robot's pose in it, and no more.

The costmap follows Nav2's static and inflation layers, the plan NavFn, and the steering regulated pure pursuit.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from freeocc_ros.core.arrays import Array
from freeocc_ros.navigation.ground import GroundMap
from freeocc_ros.navigation.reach import descend, distance_to, spread
from freeocc_ros.occupancy.grid import State

_PARAMETERS = yaml.safe_load((Path(__file__).parents[2] / "config/nav2.yaml").read_text())
_COSTMAP = _PARAMETERS["global_costmap"]["global_costmap"]["ros__parameters"]
_INFLATION = _COSTMAP["inflation_layer"]
_PLANNER = _PARAMETERS["planner_server"]["ros__parameters"]["GridBased"]
_CONTROLLER = _PARAMETERS["controller_server"]["ros__parameters"]["FollowPath"]
_GOAL = _PARAMETERS["controller_server"]["ros__parameters"]["goal_checker"]

RADIUS = _COSTMAP["robot_radius"]
SPEED, TURN_RATE = _CONTROLLER["desired_linear_vel"], _CONTROLLER["rotate_to_heading_angular_vel"]

_PADDED = RADIUS + _COSTMAP["footprint_padding"]
_INSCRIBED = _PADDED * np.cos(np.pi / 16)  # Nav2 takes a circle for a polygon of 16 sides
_NEUTRAL, _FACTOR = 50, 0.8  # NavFn's cost of a cell


class Costmap:
    def __init__(self, ground: GroundMap, pose: Array) -> None:
        """`pose` is x, y and yaw."""
        self.ground = ground = replace(ground, cells=ground.cells.copy())
        if _COSTMAP["static_layer"]["footprint_clearing_enabled"]:
            under = ground.around(pose, _PADDED)
            offsets = under.centres(np.indices(under.cells.shape)[::-1].transpose(1, 2, 0)) - pose[:2]
            under.cells[np.linalg.norm(offsets, axis=2) <= _PADDED] = State.FREE
        lethal = ground.cells == State.OCCUPIED
        if _INFLATION["inflate_around_unknown"]:
            lethal |= ground.cells == State.UNKNOWN
        self._distances = distance_to(lethal) * ground.resolution

    def room(self, places: Array) -> Array:
        """The distance from (..., 2) places to the nearest lethal cell."""
        pixels = np.clip(self.ground.pixels(places), 0, np.array(self._distances.shape[::-1]) - 1)
        return np.asarray(self._distances[pixels[..., 1], pixels[..., 0]])

    def plan(self, start: Array, goal: Array) -> Array | None:
        """(N, 2) places that lead to the goal, or to within the planner's tolerance of it."""
        ground, distances = self.ground, self._distances
        cost = 252 * np.exp(-_INFLATION["cost_scaling_factor"] * (distances.astype(float) - _INSCRIBED))
        cost = _NEUTRAL + _FACTOR * np.where(distances > _INFLATION["inflation_radius"], 0.0, cost)
        cost[(distances <= _INSCRIBED) | ((ground.cells == State.UNKNOWN) & (not _PLANNER["allow_unknown"]))] = np.inf
        totals = spread(cost, *ground.pixels(start)[::-1])
        reached = np.argwhere(np.isfinite(totals))[:, ::-1]
        offsets = ground.centres(reached) - goal[:2]
        if not len(reached) or np.abs(offsets[best := np.hypot(*offsets.T).argmin()]).max() > _PLANNER["tolerance"]:
            return None
        return ground.centres(descend(totals, reached[best]))


class Follower:
    """Steers to one goal."""

    def __init__(self, yaw: float) -> None:
        self._yaw, self._there = yaw, False

    def steer(self, costmap: Costmap, way: Array, pose: Array, period: float) -> tuple[float, float] | None:
        """Speed and turn rate: both 0 before a collision, and None at the goal."""
        gaps = np.hypot(*(way - pose[:2]).T)
        self._there |= bool(gaps[-1] <= _GOAL["xy_goal_tolerance"])
        if self._there:
            error = _wrapped(self._yaw - pose[2])
            return None if abs(error) <= _GOAL["yaw_goal_tolerance"] else (0.0, _turn(error, period))
        beyond = np.flatnonzero((np.arange(len(way)) >= gaps.argmin()) & (gaps >= _CONTROLLER["lookahead_dist"]))
        carrot = beyond[0] if len(beyond) else -1
        error = _wrapped(np.arctan2(*(way[carrot] - pose[:2])[::-1]) - pose[2])
        if abs(error) > _CONTROLLER["rotate_to_heading_min_angle"]:
            return 0.0, _turn(error, period)
        curvature = 2 * np.sin(error) / gaps[carrot]
        slowing = min(1.0, 1 / max(abs(curvature) * _CONTROLLER["regulated_linear_scaling_min_radius"], 1e-9))
        speed = max(SPEED * slowing, _CONTROLLER["regulated_linear_scaling_min_speed"])
        ahead = min(speed * _CONTROLLER["max_allowed_time_to_collision_up_to_carrot"], gaps[carrot])
        return (speed, speed * curvature) if is_clear(costmap, pose, ahead, curvature) else (0.0, 0.0)


def is_clear(costmap: Costmap, pose: Array, distance: float, curvature: float = 0.0) -> bool:
    """Whether the footprint stays off lethal cells along an arc."""
    along = np.linspace(0.0, distance, 9)[1:]
    headings = pose[2] + curvature * along / 2
    places = pose[:2] + along[:, None] * np.column_stack([np.cos(headings), np.sin(headings)])
    return bool((costmap.room(places) > _INSCRIBED).all())


def _turn(error: float, period: float) -> float:
    return float(np.clip(error / period, -TURN_RATE, TURN_RATE))


def _wrapped(angle: float) -> float:
    return float((angle + np.pi) % (2 * np.pi) - np.pi)
