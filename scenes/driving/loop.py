"""The loop itself: see, map, plan, move, and judge by the true geometry."""

from typing import Protocol

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.config import Config
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.frames import Frame
from freeocc_ros.core.poses import Pose
from freeocc_ros.navigation.exploration import Explorer, Look
from freeocc_ros.navigation.ground import GroundMap, GroundMapper
from freeocc_ros.occupancy.grid import State
from freeocc_ros.pipeline import Pipeline
from scenes.driving.buildings import BLACK_BOX, CLEAR_START_M, PERSON, PERSON_RADIUS, Building
from scenes.driving.floor_plan import FloorPlan
from scenes.driving.planner import RADIUS, SPEED, TURN_RATE, Costmap, Follower, is_clear
from scenes.driving.robot import Rig, Robot

PERIOD_S = 0.3
ARRIVED_M = 0.5
"""The true distance from a goal, which allows for the planner's tolerances and the map's drift."""

_MAP_EVERY, _PLAN_EVERY = 2, 3  # frames
_PATIENCE_S = 2.0
_RECOVERIES, _LOOKS = 6, 3
_WALKING_SPEED = 0.8


class Mapper(Protocol):
    def see(self, frame: Frame) -> Pose | None:
        """The camera's pose in the map, if it has one."""

    def ground(self) -> GroundMap: ...


class PipelineMapper:
    def __init__(self, config: Config) -> None:
        self.pipeline = Pipeline(config)
        self.mapper = GroundMapper(self.pipeline.grid, config.robot)

    def see(self, frame: Frame) -> Pose | None:
        return self.pipeline.process(frame)

    def ground(self) -> GroundMap:
        return self.mapper.current()


def config_for(rig: Rig) -> Config:
    robot = {"robot.radius": RADIUS, "robot.height": rig.height, "robot.clear_radius": CLEAR_START_M}
    return build_config({"semantics.enabled": False} | robot)


class Drive:
    """One robot in one building."""

    def __init__(self, building: Building, rig: Rig, mapper: Mapper, seed: int = 0) -> None:
        self.building, self.robot, self.mapper = building, Robot(rig, seed), mapper
        self.truth = FloorPlan(building.scene, rig.height)
        self.collisions: list[Array] = []  # where each began
        self.least_gap = np.inf  # between the moving robot and anything
        self.frames = self.unposed = self.arrived_at_once = 0
        self._trail: list[Array] = []
        self._touching = False
        self._walk: Array | None = None  # the two ends of the person's way
        self._person, self._heading_for = np.zeros(2), 1
        self._map_from_odometry = np.eye(4)
        self.step(0.0, 0.0)

    @property
    def camera(self) -> Pose:
        return np.asarray(self._map_from_odometry @ self.robot.rig.camera_at(self.robot.odometry, 0.0))

    @property
    def pose(self) -> Array:
        """Where the robot believes it is."""
        return self.robot.rig.base_under(self.camera)

    def step(self, speed: float, turn_rate: float) -> None:
        """Move for one frame, and map it. A robot that hits something is counted, and goes on."""
        robot = self.robot
        robot.drive(speed, turn_rate, PERIOD_S)
        if speed:
            gap = float(self.truth.room(robot.pose[:2])) - RADIUS
            if self._walk is not None:
                gap = min(gap, float(np.linalg.norm(self._person - robot.pose[:2])) - RADIUS - PERSON_RADIUS)
            self.collisions += [robot.pose[:2]] * (gap < 0 and not self._touching)
            self.least_gap, self._touching = min(self.least_gap, gap), gap < 0
        self._move_person()
        pose = self.mapper.see(robot.frame(self.building.scene, BLACK_BOX))
        if pose is not None:
            self._map_from_odometry = pose @ np.linalg.inv(robot.rig.camera_at(robot.odometry, 0.0))
        self._trail.append(self.pose[:2])
        self.unposed += pose is None
        if self.frames % _MAP_EVERY == 0:
            self.ground = self.mapper.ground()
        self.frames += 1

    def spin(self, angle: float) -> None:
        for _ in range(round(angle / TURN_RATE / PERIOD_S)):
            self.step(0.0, TURN_RATE)

    def go_to(self, goal: Array, recoveries: int = _RECOVERIES) -> bool:
        """To x, y and yaw in the map. Like Nav2's default tree, it spins, waits and backs up in turn when stuck."""
        for attempt in range(recoveries + 1):
            if self._follow(goal):
                return True
            if attempt == recoveries:
                break
            if attempt % 3 == 0:
                self.spin(np.pi / 2)
            for _ in range(round(5.0 / PERIOD_S) if attempt % 3 == 1 else 0):
                self.step(0.0, 0.0)
            for _ in range(round(2.0 / PERIOD_S) if attempt % 3 == 2 else 0):
                self.step(-0.15 * is_clear(Costmap(self.ground, self.pose), self.pose, -0.1), 0.0)
        return False

    def visit(self, place: Array) -> bool:
        """Whether it truly gets to an (x, y) place. When Nav2 gives up, it looks at what blocks the way."""
        goal, explorer = self.robot.in_map(place), Explorer(config_for(self.robot.rig).robot)
        for looks in range(_LOOKS + 1):
            if self.go_to(np.array([*goal, np.arctan2(*(goal - self.pose[:2])[::-1])])):
                arrived = bool(np.linalg.norm(self.robot.pose[:2] - place) <= ARRIVED_M)
                self.arrived_at_once += arrived and not looks
                return arrived
            look = explorer.look_at_blockage(self.ground, self._position, goal, np.array(self._trail))
            if look is None or looks == _LOOKS:
                break
            self._take(explorer, look)
        return False

    def explore(self, explorer: Explorer, seconds: float) -> None:
        """Go from look to look until there is none or the time is up."""
        end = self.robot.stamp + seconds
        while self.robot.stamp < end and (look := explorer.next_look(self.ground, self._position)):
            self._take(explorer, look)

    def explored(self, spread: float = RADIUS) -> float:
        """Of the floor within `spread` of where the robot's centre can go, the share that is free on its map."""
        floor = self.truth.reachable((0.0, 0.0), RADIUS, spread)
        return float((self.ground.states(self.robot.in_map(floor)) == State.FREE).mean())

    def disturb(self, rng: np.random.Generator) -> None:
        """Move furniture, and have a person walk to and fro along the longest of a few open ways."""
        self.building.move_furniture(self.robot.pose[:2])
        self.truth = FloorPlan(self.building.scene, self.robot.rig.height, without=[PERSON])
        upright = FloorPlan(self.building.scene, 1.8, without=[PERSON])
        ends = rng.choice(upright.reachable((0.0, 0.0), 0.4), (300, 2))
        clear = (upright.room(np.linspace(ends[:, 0], ends[:, 1], 200)) > 0.3).all(axis=0)
        clear &= np.linalg.norm(ends[:, 0] - self.robot.pose[:2], axis=1) > 1.0
        self._walk = ends[np.argmax(clear * np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1))]
        self._person = self._walk[0]

    @property
    def _position(self) -> Array:
        return np.array([*self.pose[:2], self.camera[2, 3]])

    def _take(self, explorer: Explorer, look: Look) -> None:
        explorer.take(look)
        self.go_to(np.array([look.x, look.y, look.yaw]), recoveries=1)
        for _ in range(_MAP_EVERY):
            self.step(0.0, 0.0)

    def _follow(self, goal: Array) -> bool:
        follower, way, blocked = Follower(goal[2]), None, 0.0
        limit = 60.0 + 5 * np.linalg.norm(goal[:2] - self.pose[:2]) / SPEED
        for frame in range(round(limit / PERIOD_S)):
            pose = self.pose
            costmap = Costmap(self.ground if frame % _PLAN_EVERY == 0 else self.ground.around(pose, 1.5), pose)
            if frame % _PLAN_EVERY == 0:
                way = costmap.plan(pose, goal)
            if way is None or blocked > _PATIENCE_S:
                return False
            if (command := follower.steer(costmap, way, pose, PERIOD_S)) is None:
                return True
            blocked = 0.0 if any(command) else blocked + PERIOD_S
            self.step(*command)
        return False

    def _move_person(self) -> None:
        """They turn back rather than walk into the robot, but do not get out of its way."""
        if self._walk is None:
            return
        onward, to_robot = self._walk[self._heading_for] - self._person, self.robot.pose[:2] - self._person
        stride = _WALKING_SPEED * PERIOD_S
        if np.linalg.norm(onward) < stride or (np.linalg.norm(to_robot) < 1.0 and onward @ to_robot > 0):
            self._heading_for = 1 - self._heading_for
        else:
            self._person = self._person + onward * stride / np.linalg.norm(onward)
        self.building.put_person(self._person)
