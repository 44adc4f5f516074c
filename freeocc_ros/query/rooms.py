"""Rooms as places that text can name. An open-plan space is divided where it clearly looks like different rooms."""

from collections import Counter
from functools import cached_property

import cv2
import numpy as np

from freeocc_ros.core.annotations import Annotation, Kind
from freeocc_ros.core.arrays import Array
from freeocc_ros.core.poses import Vector
from freeocc_ros.core.updates import UNTAGGED, VOXEL
from freeocc_ros.navigation.reach import distance_to
from freeocc_ros.navigation.rooms import NO_ROOM, RoomMap
from freeocc_ros.navigation.storeys import CELL_M
from freeocc_ros.query.answers import Room
from freeocc_ros.query.catalogue import FOUND_ABOVE, Catalogue
from freeocc_ros.query.instances import Instance
from freeocc_ros.query.language import Language
from freeocc_ros.query.phrases import Thing
from freeocc_ros.query.room_looks import RoomLooks

UNNAMED = "room"

_SIDE_M = 0.25  # a thing this near a wall or a floor is on it


class Rooms:
    """Of the map as it was when this was made."""

    def __init__(self, layout: RoomMap, catalogue: Catalogue, language: Language | None, voxel: float) -> None:
        self._language, self._voxel = language, voxel
        self._looks = RoomLooks(layout, catalogue, language) if language and layout.plans else None
        self._layout = self._looks.layout if self._looks else layout
        self._given: dict[int, str] = {}

    def rename(self, annotations: list[Annotation]) -> None:
        """The user's names replace those that the rooms' looks give them."""
        names = (one for one in annotations if one.kind is Kind.ROOM_NAME)
        self._given = {self._id_at(one.position): one.text for one in names}
        vars(self).pop("listed", None)

    def at(self, place: Vector) -> Instance | None:
        room = self._id_at(place)
        return None if room == NO_ROOM else self._instance(room, 1.0)

    def _id_at(self, place: Vector) -> int:
        return int(self._layout.at(np.array([place]))[0])

    @cached_property
    def listed(self) -> list[Room]:
        floors = {id: (index, cells) for index, plan in enumerate(self._layout.plans) for id, cells in plan.floors()}
        kinds = {id: (self._looks and self._looks.kind(id)) or UNNAMED for id in sorted(floors)}
        totals, numbers, rooms = Counter(kinds.values()), Counter[str](), []
        for id, kind in kinds.items():
            numbers[kind] += 1
            name = kind if totals[kind] == 1 and kind != UNNAMED else f"{kind} {numbers[kind]}"
            index, cells = floors[id]
            storey, (middle, outline) = self._layout.plans[index].storey, _shape(cells)
            neighbours = sorted(sum(pair) - id for pair in self._layout.links if id in pair)
            (x, y), name, area = storey.centres(middle).tolist(), self._given.get(id, name), len(cells) * CELL_M**2
            rooms.append(Room(id, name, index, area, (x, y, storey.floor), neighbours, storey.centres(outline)))
        return rooms

    def __getitem__(self, id: int) -> Room:
        return self.listed[id - 1]

    def find(self, thing: Thing) -> list[Instance]:
        """Best first, and then largest."""
        scores = {room.id: 1.0 for room in self.listed if thing.name in (room.name, UNNAMED)}
        if self._looks and self._language and thing.name != UNNAMED and not thing.name[-1].isdigit():
            fits = self._looks.scores(self._language.embed(thing.prompt))
            scores = {room.id: float(fits[room.id]) for room in self.listed if fits[room.id] > FOUND_ABOVE}
        return [self._instance(id, scores[id]) for id in sorted(scores, key=lambda id: (-scores[id], -self[id].area))]

    def around(self, thing: Instance) -> int:
        """The room that most of it is in, or NO_ROOM."""
        rooms = self._layout.at(thing.voxels["point"])
        return thing.room or int(np.bincount(rooms[rooms != NO_ROOM], minlength=1).argmax())

    def adjoin(self, one: int, other: int) -> bool:
        return other in self[one].neighbours

    def rests_on(self, surface: str, thing: Instance) -> bool:
        """By the plan alone, since the model seldom recognises a plain floor or wall."""
        if not self._layout.plans or surface not in ("floor", "ground", "wall"):
            return False
        points = thing.voxels["point"]
        storey = self._layout.plans[self._layout.storeys_at(points[:1])[0]].storey
        if (on_floor := thing.box[0, 2] < storey.floor + _SIDE_M) or surface != "wall":
            return bool(on_floor) and surface != "wall"
        walls = cv2.dilate(storey.walls.view(np.uint8), np.ones((3, 3), np.uint8))
        return bool(walls[tuple(np.clip(storey.cells(points), 0, np.array(walls.shape) - 1).T)].mean() > 0.7)

    def _instance(self, id: int, score: float) -> Instance:
        plan = self._layout.plans[self[id].storey]
        places = plan.storey.centres(np.argwhere(plan.labels == id))
        voxels = np.zeros(len(places), VOXEL)
        voxels["point"] = np.insert(places, 2, plan.storey.floor, axis=1)
        voxels["cell"], voxels["patch"] = np.floor(voxels["point"] / self._voxel), UNTAGGED
        voxels["last_seen"] = self._looks.last_seen[id] if self._looks else 0.0
        return Instance(score, voxels, self._voxel, self._looks.best_crop(id) if self._looks else None, room=id)


def _shape(cells: Array) -> tuple[Array, Array]:
    """The cell that is farthest from the edge, and the outline."""
    corner = cells.min(axis=0) - 1
    mask = np.zeros(cells.max(axis=0) + 2 - corner, bool)
    mask[tuple((cells - corner).T)] = True
    depths = distance_to(~mask)
    inner = np.argwhere(depths >= 0.9 * depths.max()) + corner
    contour = max(
        cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea
    )
    outline = cv2.approxPolyDP(contour, 1.5, closed=True)[:, 0, ::-1] + corner
    return inner[np.linalg.norm(inner - cells.mean(axis=0), axis=1).argmin()], np.vstack([outline, outline[:1]])
