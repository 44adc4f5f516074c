"""Ready-made scenes, each with a path through it. `contrast=0` leaves every surface plain."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.frames import Trajectory
from freeocc_ros.core.poses import Pose
from scenes.interior import CEILING, FLOOR, Palette, chair, crate, cup, slab, sofa, table, wall, walls
from scenes.paths import aimed, glide, look_at, route
from scenes.scene import Scene
from scenes.shapes import Vector, block, cylinder

_ROOM = 5.0  # the side of a building's rooms


@dataclass(frozen=True)
class Layout:
    scene: Scene
    stops: list[Pose]

    def path(self, rate: float = 10.0, speed: float = 0.5, turn_rate: float = 0.7) -> Trajectory:
        return glide(self.stops, rate, speed, turn_rate)


def furnished_room(seed: int = 0, contrast: float = 1.0) -> Layout:
    """5 by 4 m about the origin. The path circles the clear middle, looking across it."""
    palette = Palette(seed, contrast)
    scene = _shell((-2.5, -2), (2.5, 2), palette)
    scene.add("table", table(1.7, 0.5, (0.85, 1.25, 0.75), palette.paint(0.25)))
    scene.add("red cup", cup(1.45, 0.41, FLOOR + 0.75, (220, 30, 30)))
    scene.add("yellow cup", cup(1.45, 0.59, FLOOR + 0.75, (235, 205, 30)))
    scene.add("chair", chair(-1.9, -1.2, palette.paint(0.2)))
    scene.add("sofa", sofa(0.3, -1.475, palette.paint(0.3)))
    scene.add("cabinet", crate(-1.2, 1.7, (1.05, 0.45, 1.6), palette.paint(0.3)))
    scene.add("bin", cylinder((0.4, 1.55, FLOOR + 0.25), 0.18, 0.5, palette.paint(0.2)))
    angles = np.linspace(0, 2 * np.pi, 17)
    return Layout(scene, [aimed((-0.6 * np.cos(yaw), -0.5 * np.sin(yaw), 1.0), yaw, 0.3) for yaw in angles])


def corridor_loop(length: float = 44.0, seed: int = 0, contrast: float = 1.0) -> Layout:
    """A corridor 2 m wide around a solid core. The path goes once round from the origin, and 3 m on."""
    palette = Palette(seed, contrast)
    x = round(0.3 * length, 1)
    y = round(length / 2 - x, 1)
    scene = _shell((-1, -1), (x + 1, y + 1), palette)
    scene.add("core", walls((1, 1), (x - 1, y - 1), palette))
    places = [(along, side) for along in np.arange(2.0, x, 3.1) for side in (-0.75, y + 0.75)]
    places += [(side, along) for along in np.arange(2.0, y, 3.1) for side in (-0.75, x + 0.75)]
    for index, (east, north) in enumerate(places):
        scene.add(f"crate {index}", crate(east, north, (0.35, 0.35, 0.5 + 0.2 * (index % 5)), palette.paint(0.25)))
    return Layout(scene, route([(0, 0), (x, 0), (x, y), (0, y), (0, 0), (3, 0)]))


def twin_rooms(seed: int = 0, contrast: float = 1.0) -> Layout:
    """Two rooms 6 m apart, alike in every surface, off a corridor that is not. The path looks round each in turn."""
    palette = Palette(seed, contrast)
    scene = _shell((-2.5, -1), (8.5, 5.5), palette)
    scene.add("corridor wall", wall((-2.5, 0.9), (8.5, 0.9), palette, doors=[0, 6]))
    stops = []
    for name, x in (("first", 0.0), ("second", 6.0)):
        twin = Palette(seed + 1, contrast)
        scene.add(f"{name} walls", walls((x - 2, 1), (x + 2, 5), twin, doors=[(x, 1)]))
        scene.add(f"{name} carpet", slab((x - 2, 1), (x + 2, 5), FLOOR + 0.002, twin.paint()))
        scene.add(f"{name} ceiling", slab((x - 2, 1), (x + 2, 5), CEILING + 0.098, twin.paint()))
        scene.add(f"{name} table", table(x + 1.2, 4.2, (1.05, 0.85, 0.75), twin.paint(0.25)))
        scene.add(f"{name} cabinet", crate(x - 1.7, 3.5, (0.45, 1.05, 1.6), twin.paint(0.3)))
        stops += route([(x - 1.5, 0), (x, 0), (x, 2.8)])
        stops += [aimed((x, 2.8, 1.0), yaw, 0.3) for yaw in (np.pi, np.pi / 2, 0)]
        stops += route([(x, 2.8), (x, 0), (x + 1, 0)])
    return Layout(scene, stops)


def stair_room(seed: int = 0, contrast: float = 1.0) -> Layout:
    """The floor ends at x = 2, where six steps of 0.15 m go down along +x. The path drives up to the edge."""
    palette = Palette(seed, contrast)
    scene = Scene()
    bottom = FLOOR - 1.0
    scene.add("floor", block((-2, -1.5, bottom), (2, 1.5, FLOOR), palette.paint()))
    scene.add("ceiling", slab((-2, -1.5), (5, 1.5), CEILING + 0.1, palette.paint()))
    scene.add("walls", walls((-2, -1.5), (5, 1.5), palette, foot=bottom))
    edges = [*np.linspace(2, 3.5, 6), 5]
    steps = [
        block((edges[step], -1.5, bottom), (edges[step + 1], 1.5, FLOOR - 0.15 * (step + 1)), palette.paint())
        for step in range(6)
    ]
    scene.add("stair", *steps)
    views = [(-1.5, 0.5, -1.2), (-1.5, 0.5, 1.2), (-0.5, 1.5, 0), (1.4, 2.9, 0), (1.4, 2.7, 0.9), (1.4, 2.7, -0.9)]
    return Layout(scene, [look_at((x, 0, 1), (ahead, aside, FLOOR)) for x, ahead, aside in views])


def building(area: float, seed: int = 0) -> Layout:
    """A grid of furnished 5 m rooms, of `area` m² to the nearest room. The path snakes through, turning in each."""
    palette, rng = Palette(seed), np.random.default_rng(seed)
    count = max(1, round(area / _ROOM**2))
    columns = int(np.ceil(np.sqrt(count)))
    row, column = np.divmod(np.arange(count), columns)
    centres = _ROOM * np.column_stack([np.where(row % 2, columns - 1 - column, column), row])
    doors = (centres[:-1] + centres[1:]) / 2
    scene = Scene()
    stops: list[Pose] = []
    built: set[tuple[float, float]] = set()
    for index, centre in enumerate(centres):
        low, high = centre - _ROOM / 2, centre + _ROOM / 2
        scene.add(f"floor {index}", slab(low, high, FLOOR, palette.paint()))
        scene.add(f"ceiling {index}", slab(low, high, CEILING + 0.1, palette.paint()))
        for side in _ROOM / 2 * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]):
            middle, along = centre + side, np.abs(side[::-1])
            if tuple(middle) not in built:
                built.add(tuple(middle))
                door = [middle[np.argmax(along)]] if (doors == middle).all(axis=1).any() else []
                scene.add(f"wall {len(built)}", wall(middle - along, middle + along, palette, door))
        corners = centre + rng.permutation([(1, 1), (1, -1), (-1, 1), (-1, -1)]) * rng.uniform(1.4, 1.8, (4, 2))
        (x, y), seat, store, _ = corners
        scene.add(f"table {index}", table(x, y, (1.1, 0.8, 0.75), palette.paint(0.25)))
        scene.add(f"chair {index}", chair(seat[0], seat[1], palette.paint(0.2)))
        scene.add(f"cabinet {index}", crate(store[0], store[1], rng.uniform(0.5, (1, 1, 1.8)), palette.paint(0.3)))
        heading = np.arctan2(stops[-1][1, 2], stops[-1][0, 2]) if stops else 0.0
        stops += [aimed((*centre, 1.0), heading + turn, 0.3) for turn in np.linspace(0, 2 * np.pi, 4)]
        stops += route(list(centres[index : index + 2]))
    return Layout(scene, stops)


def _shell(low: Vector, high: Vector, palette: Palette) -> Scene:
    scene = Scene()
    scene.add("floor", slab(low, high, FLOOR, palette.paint()))
    scene.add("ceiling", slab(low, high, CEILING + 0.1, palette.paint()))
    scene.add("walls", walls(low, high, palette))
    return scene
