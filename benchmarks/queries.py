"""Answers to the lists in queries.yaml, and the time that one takes on a map of a million Gaussians."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import typer
import yaml

from benchmarks.inputs import read_frames
from benchmarks.tables import header, row
from benchmarks.tiling import tiled
from freeocc_ros.core.blocks import SIDE
from freeocc_ros.core.config import Config
from freeocc_ros.evaluation.scores import cells_of, find
from freeocc_ros.evaluation.truth import VOXEL_M, read_truth
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.query.answers import Match
from freeocc_ros.query.stage import QueryStage
from freeocc_ros.storage.saved_map import SavedMap

LISTS = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
DEMO = Path(__file__).parents[1] / "demo"
NEAR_MISSES = 10

Judge = Callable[[Match, Any], bool]
"""Whether a match is right, given a present text's entry in the lists."""


def on_class(folder: Path) -> Judge:
    """Right if most of its voxels that lie on labelled surface lie on the listed classes."""
    truth = read_truth(folder)

    def judge(match: Match, classes: list[str]) -> bool:
        rows = find(cells_of(match.centres, VOXEL_M), truth.occupied)
        labels = truth.label[rows[rows >= 0]]
        wanted = np.isin(labels, [truth.classes.names.index(name) for name in classes])
        return bool(2 * wanted.sum() > (labels >= 0).sum())

    return judge


def at_place(match: Match, places: list[list[float]]) -> bool:
    return any(np.linalg.norm(np.subtract(match.position, place[:3])) <= place[3] for place in places)


def in_object(match: Match, names: list[str]) -> bool:
    """Right if its position is within 5 cm of the object's box."""
    things = (thing for thing in json.loads((DEMO / "room.json").read_text())["objects"] if thing["name"] in names)
    return any(
        (np.abs(np.subtract(match.position, t["centre"])) <= np.divide(t["size"], 2) + 0.05).all() for t in things
    )


def recordings(data: Path) -> Iterator[tuple[Path, dict[str, Any], Judge]]:
    yield DEMO / "room", LISTS["room"], in_object
    yield data / "tum_fr1_xyz", LISTS["desk"], at_place
    for folder in sorted(data.glob("replica_apartment_*")):
        yield folder, LISTS["apartment"], on_class(folder)


def mistakes(stage: QueryStage, lists: dict[str, Any], judge: Judge) -> tuple[list[str], list[str]]:
    """The present texts whose first match is missing or wrong, and the absent ones that are found."""
    answers = {text: stage.ask(text) for text in [*lists["present"], *lists["absent"]]}
    present = lists["present"].items()
    missed = [text for text, entry in present if not (answers[text].found and judge(answers[text].matches[0], entry))]
    return missed, [text for text in lists["absent"] if answers[text].found]


def speed(saved: SavedMap) -> None:
    def milliseconds(call: Callable[..., object], *arguments: object) -> float:
        start = time.perf_counter()
        call(*arguments)
        return 1000 * (time.perf_counter() - start)

    voxels = saved.grid.snapshot()
    copies = SavedMap(tiled(saved.state, -(-1_000_000 // len(saved.grid.occupied()))))
    large, stage = copies.grid.snapshot(), QueryStage(Config())
    stage.load()
    stage.apply_voxels(large)
    stage.apply_patches(copies.state.patches)
    header(f"On {len(copies.grid.occupied()):,} voxels, each of one Gaussian or more", "Median ms", "Most ms")
    row("Segmenting all of it", milliseconds(stage.refresh), "")
    texts = ["armchair with a blue seat", "a grey couch", "fridge", "leafy houseplant", "rubber duck", "dining table"]
    times = {"A new text": [milliseconds(stage.ask, text) for text in texts]}
    times["A repeated text"] = [milliseconds(stage.ask, text) for text in texts]
    times["A new text, just after all within 3 m of the camera has changed"] = after = []
    for text, place in zip(texts, voxels.trail[:: max(1, len(voxels.trail) // len(texts))], strict=False):
        near = np.linalg.norm((voxels.blocks + 0.5) * SIDE * voxels.voxel - place, axis=1) < 3
        changed = {name: getattr(voxels, name)[near] for name in ("blocks", "counts", "free")}
        splats = voxels.splats[near.repeat(voxels.counts)]
        stage.apply_voxels(replace(voxels, complete=False, splats=splats, trail=voxels.trail[:0], **changed))
        after.append(milliseconds(stage.ask, f"large {text}"))
    for name, values in times.items():
        row(name, float(np.median(values)), max(values))


def main(data: Path) -> None:
    header("Recording", "First match right", "Absent found", "Near misses found", "Missed", "Wrongly found")
    for folder, lists, judge in recordings(data):
        pipeline = Pipeline(Config())
        pipeline.run(read_frames(folder))
        saved = SavedMap(pipeline.finish())
        missed, imagined = mistakes(saved.query, lists, judge)
        present, absent = len(lists["present"]), lists["absent"]
        near = len(set(imagined) & set(absent[:NEAR_MISSES]))
        counts = (
            f"{present - len(missed)} of {present}",
            f"{len(imagined)} of {len(absent)}",
            f"{near} of {NEAR_MISSES}",
        )
        row(folder.name, *counts, ", ".join(missed), ", ".join(imagined))
    speed(saved)


if __name__ == "__main__":
    typer.run(main)
