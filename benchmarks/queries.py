"""Answers to the lists in queries.yaml, and the time that one takes on a map of a million Gaussians."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import typer
import yaml

from benchmarks.tables import header, row
from benchmarks.tiling import tiled
from freeocc_ros.core.config import Config
from freeocc_ros.core.frames import Frame, Trajectory
from freeocc_ros.core.poses import transform
from freeocc_ros.evaluation.scores import cells_of, find
from freeocc_ros.evaluation.truth import VOXEL_M, read_truth
from freeocc_ros.map.index import SIDE
from freeocc_ros.pipeline import Pipeline
from freeocc_ros.query.answers import Match
from freeocc_ros.query.stage import QueryStage
from freeocc_ros.recordings.opening import open_recording
from freeocc_ros.storage.saved_map import SavedMap
from scenes.scene import Box

LISTS = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
QUESTIONS = yaml.safe_load(Path(__file__).with_name("questions.yaml").read_text())
DEMO = Path(__file__).parents[1] / "demo"
ABSENT = ("near", "coloured", "unrelated")
SLACK_M = 0.06

Judge = Callable[[Match, dict[str, Any]], bool]
"""Whether a match is right, given a thing's entry in the lists."""


def on_class(folder: Path) -> Judge:
    """Right if most of its voxels that lie on labelled surface lie on the listed classes."""
    truth = read_truth(folder)

    def judge(match: Match, thing: dict[str, Any]) -> bool:
        rows = find(cells_of(match.centres, VOXEL_M), truth.occupied)
        labels = truth.label[rows[rows >= 0]]
        wanted = np.isin(labels, [truth.classes.names.index(name) for name in thing["classes"]])
        return bool(2 * wanted.sum() > (labels >= 0).sum())

    return judge


def in_boxes(frames: Mapping[int, Frame], path: Trajectory) -> Judge:
    """Right if most of its voxels that the listed frames show lie in the boxes, and those are a fifth of it."""

    def judge(match: Match, thing: dict[str, Any]) -> bool:
        shown, inside = np.zeros((2, len(match.centres)), bool)
        for number, left, top, right, bottom in thing["in"]:
            frame, camera = frames[number], frames[number].camera
            points = transform(np.linalg.inv(path.poses[np.abs(path.stamps - frame.stamp).argmin()]), match.centres)
            pixels, z = camera.project(points), points[:, 2]
            slack = (SLACK_M * camera.fx / np.maximum(z, 0.1))[:, None]
            boxed = (z > 0) & ((pixels >= (left, top) - slack) & (pixels - slack <= (right, bottom))).all(axis=1)
            if len(depths := (depth := frame.depth[top:bottom, left:right])[depth > 0]):
                near, middle = np.percentile(depths, (2, 50))
                boxed &= (z > near - 0.25) & (z < middle * (1 + max(right - left, bottom - top) / camera.fx) + 0.25)
            inside |= boxed
            shown |= boxed | ((z > 0) & ((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1))
        return bool(2 * inside.sum() > shown.sum() and inside.mean() > 0.2)

    return judge


def in_object(match: Match, thing: dict[str, Any]) -> bool:
    """Right if its position is within 5 cm of the object's box."""
    boxes = (box for box in json.loads((DEMO / "room.json").read_text())["objects"] if box["name"] in thing["at"])
    return any(
        (np.abs(np.subtract(match.position, b["centre"])) <= np.divide(b["size"], 2) + 0.05).all() for b in boxes
    )


def mapped(folder: Path) -> tuple[SavedMap, Judge]:
    things = LISTS[folder.name]["present"]
    numbers = {box[0] for thing in things for box in thing.get("in", [])}
    pipeline, frames = Pipeline(Config()), {}
    for number, frame in enumerate(open_recording(folder, Config().input).frames()):
        pipeline.process(frame)
        if number in numbers:
            frames[number] = frame
    saved = SavedMap(pipeline.finish())
    if frames:
        return saved, in_boxes(frames, saved.state.tracking.trajectory)
    return saved, on_class(folder) if "classes" in things[0] else in_object


def mistakes(stage: QueryStage, lists: dict[str, Any], judge: Judge) -> tuple[list[str], list[str], list[str]]:
    """The present texts that are not found, those whose first match is wrong, and the absent ones that are found."""
    answers = [(stage.ask(text), thing) for thing in lists["present"] for text in thing["texts"]]
    missed = [answer.text for answer, _ in answers if not answer.found]
    wrong = [answer.text for answer, thing in answers if answer.found and not judge(answer.matches[0], thing)]
    return missed, wrong, [text for kind in ABSENT for text in lists[kind] if stage.ask(text).found]


def verdicts(stage: QueryStage, name: str, judge: Judge) -> dict[str, str]:
    """For each phrased question: right, wrong or not_understood."""
    questions, things = QUESTIONS[name], {text: one for one in LISTS[name]["present"] for text in one["texts"]}
    checks: dict[str, Callable[[list[Match]], object]] = dict.fromkeys(questions["nothing"], lambda found: not found)
    checks |= {text: lambda found, count=count: len(found) == count for text, count in questions["counts"].items()}
    for thing, texts in questions["things"].items():
        checks |= dict.fromkeys(texts, lambda found, thing=thing: found and judge(found[0], things[thing]))
    for place in questions.get("places", []):
        area = Box(*np.insert(np.reshape(place["in"], (2, 2)), 2, (-9, 9), axis=1))
        checks |= dict.fromkeys(place["texts"], lambda found, area=area: found and area.contains(found[0].position))
    answers = {text: stage.ask(text) for text in checks}
    return {
        text: one.status.value if one.status == "not_understood" else "right" if checks[text](one.matches) else "wrong"
        for text, one in answers.items()
    }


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
    header("Recording", "Role", "First match right", "Absent found", "Missed", "Wrong place", "Wrongly found")
    phrased: list[tuple[str, str]] = []
    for name, lists in LISTS.items():
        saved, judge = mapped((DEMO if name == "room" else data) / name)
        missed, wrong, imagined = mistakes(saved.query, lists, judge)
        present, absent = (
            sum(len(thing["texts"]) for thing in lists["present"]),
            sum(len(lists[kind]) for kind in ABSENT),
        )
        counts = f"{present - len(missed) - len(wrong)} of {present}", f"{len(imagined)} of {absent}"
        row(name, lists["role"], *counts, *map(", ".join, (missed, wrong, imagined)))
        phrased += verdicts(saved.query, name, judge).items() if name in QUESTIONS else []
        if name == "replica_apartment_b":
            flat = saved
    header("Phrased questions", "How many", "Which")
    for verdict in ("right", "not_understood", "wrong"):
        texts = [text for text, own in phrased if own == verdict]
        row(verdict, len(texts), "" if verdict == "right" else "; ".join(texts))
    speed(flat)


if __name__ == "__main__":
    typer.run(main)
