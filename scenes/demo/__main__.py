"""Render the demo bag to the new folder OUT, and its truth to OUT.json."""

import argparse
import json
from pathlib import Path

from scenes.bag import write_bag
from scenes.demo.models import LIBRARY
from scenes.demo.room import MOUNT, ROOM, SHELL, drive, living_room
from scenes.film import film
from scenes.scene import Box


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scenes.demo", description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path)
    out = parser.parse_args().out
    if out.exists():
        parser.error(f"{out} exists. Remove it, or name a new folder.")
    if not LIBRARY.exists():
        parser.error(f"{LIBRARY} is missing. Run: sudo apt-get install sweethome3d-furniture")

    room = living_room()
    write_bag(out, film(room, drive(), noise=True), compressed=True, mount=MOUNT)
    boxes = {name: box for name, box in room.geometry.boxes().items() if name not in SHELL}
    objects = [{"name": name.rstrip(" 0123456789"), **_described(box)} for name, box in boxes.items()]
    truth = {"frame_id": "map", "room": _described(ROOM), "objects": objects}
    out.with_name(f"{out.name}.json").write_text(json.dumps(truth, indent=2) + "\n")


def _described(box: Box) -> dict[str, list[float]]:
    return {"centre": box.centre.round(3).tolist(), "size": box.size.round(3).tolist()}


if __name__ == "__main__":
    main()
