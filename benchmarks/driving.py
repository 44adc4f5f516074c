"""A robot explores each building by itself. Then furniture is moved, a person walks, and it drives to random goals."""

import argparse
import logging
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.projected_map import ProjectedMap
from benchmarks.tables import header, row
from freeocc_ros.navigation.exploration import Explorer
from freeocc_ros.occupancy.grid import State
from freeocc_ros.slam.graph.loops import LoopFinder
from freeocc_ros.viewing.plan import colour_cells
from scenes.driving.buildings import Building
from scenes.driving.loop import Drive, PipelineMapper, config_for
from scenes.driving.robot import Rig

RIGS = (
    Rig(height=0.4, camera_height=0.3, pitch=0.0, ahead=0.15),
    Rig(height=1.05, camera_height=1.0, pitch=15.0),
    Rig(height=0.8, camera_height=0.7, pitch=0.0, ahead=0.1),
    Rig(height=0.55, camera_height=0.5, pitch=12.0, ahead=0.15),
    Rig(height=1.25, camera_height=1.2, pitch=15.0, ahead=0.1),
)
MAPPERS = {"freeocc": PipelineMapper, "octomap": ProjectedMap}

_GOAL_ROOM_M = 0.45
_GOAL_GAP_M = (2.0, 4.0)  # as the crow flies, from the last


def run(name: str, seed: int, rooms: int, seconds: float, goals: int, pictures: Path | None) -> Drive:
    rig, rng = RIGS[seed % len(RIGS)], np.random.default_rng(seed)
    config = config_for(rig)
    drive = Drive(Building(seed, columns=rooms // 2), rig, MAPPERS[name](config), seed)
    drive.explore(Explorer(config.robot), seconds)
    explored = f"{drive.explored():.1%} ({drive.explored(0.0):.1%}) in {drive.robot.travelled:.0f} m"
    solid = drive.ground.states(drive.robot.in_map(drive.truth.footprints())) == State.FREE
    if pictures:
        draw(drive, pictures / f"{name}-{seed}.png")
    drive.disturb(rng)
    places, goal, arrived = drive.truth.reachable((0, 0), _GOAL_ROOM_M), drive.robot.pose[:2], 0
    for _ in range(goals):
        gaps = np.linalg.norm(places - goal, axis=1)
        goal = rng.choice(places[(gaps > _GOAL_GAP_M[0]) & (gaps < _GOAL_GAP_M[1])])
        arrived += drive.visit(goal)
    camera = f"{rig.camera_height} m, {rig.pitch:g}°"
    shares = explored, f"{100 * solid.mean():.1f}%", f"{arrived} ({drive.arrived_at_once}) of {goals}"
    row(name, seed, camera, *shares, len(drive.collisions), drive.least_gap, f"{drive.robot.travelled:.0f}")
    return drive


def draw(drive: Drive, path: Path) -> None:
    """The grid, with true furniture in orange and collisions in red."""
    ground = drive.ground
    picture = cv2.resize(colour_cells(ground.cells), None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST)
    marks = (drive.truth.footprints(), 0, (255, 150, 0)), (np.reshape(drive.collisions, (-1, 2)), 12, (255, 0, 0))
    for places, size, colour in marks:
        for x, y in (3 * (drive.robot.in_map(places) - ground.origin) / ground.resolution).astype(int).tolist():
            cv2.circle(picture, (x, y), size, colour)
    cv2.imwrite(str(path), picture[::-1, :, ::-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mappers", nargs="+", choices=MAPPERS, default=list(MAPPERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 2, 4, 6, 8], help="each is a building and a camera")
    parser.add_argument("--rooms", type=int, choices=range(2, 17, 2), default=4, help="of 25 m² each")
    parser.add_argument("--seconds", type=float, default=120.0, help="after which it sets out for no further look")
    parser.add_argument("--goals", type=int, default=22)
    parser.add_argument("--pictures", type=Path, help="a folder for each grid as it is after exploring")
    parser.add_argument("--no-loops", action="store_true", help="close no loops, which halves the time")
    arguments = parser.parse_args()
    if arguments.no_loops:
        patch.object(LoopFinder, "examine", lambda *_: []).start()
    logging.disable(logging.WARNING)
    header("Mapper", "Seed", "Camera", "Explored", "Solid called free", "Arrived", "Collisions", "Least gap", "Metres")
    for name in arguments.mappers:
        for seed in arguments.seeds:
            run(name, seed, arguments.rooms, arguments.seconds, arguments.goals, arguments.pictures)


if __name__ == "__main__":
    main()
