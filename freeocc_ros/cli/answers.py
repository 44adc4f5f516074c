"""Answers, as `query` and `ask` print them."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from freeocc_ros.core.errors import UserError

if TYPE_CHECKING:
    from freeocc_ros.query.answers import Answer, DetachedMatch, Match

OriginOption = Annotated[
    tuple[float, float] | None, typer.Option("--from", metavar="X Y", help="Ask from here, not from the robot's place.")
]
PicturesOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Write a picture of each match there.")]

_LONGEST_STEM = 40  # characters, of up to four bytes each


def print_answer(answer: "Answer", frame_id: str, as_json: bool, folder: Path | None = None) -> None:
    pictures = [_write_picture(folder, answer.text, match) if folder else None for match in answer.matches]
    if as_json:
        fields = {
            "text": answer.text,
            "found": answer.found,
            "status": answer.status.value,
            "frame_id": frame_id,
            "message": answer.message,
            "matches": list(map(_plain_match, answer.matches, pictures)),
            "detached": list(map(_plain_detached, answer.detached)),
            "look": _rounded(answer.look),
        }
        print(json.dumps(fields), flush=True)
        return
    # JSON's quoting keeps control characters in the text away from the terminal.
    print(f"{json.dumps(answer.text[:200], ensure_ascii=False)}: {answer.message}")
    for match, picture in zip(answer.matches, pictures, strict=True):
        x, y, z = match.position
        columns = [
            f"#{match.id}" if match.id >= 0 else None,  # a named place has none
            f"score {match.score:.2f}  at ({x:.2f}, {y:.2f}, {z:.2f}) in {frame_id}",
            f"{_sides(match.size)} m",
            match.room,
            None if match.distance is None else f"{match.distance:.1f} m away",
            "no goal" if match.goal is None else f"goal {_pose(match.goal)}",
            picture,
        ]
        print("", *filter(None, columns), sep="  ")
    for one in answer.detached:
        print(f"  detached part {one.part}  score {one.score:.2f}  {_sides(one.size)} m  no position")
    if answer.look is not None:
        print(f"  look from {_pose(answer.look)}")


def _write_picture(folder: Path, text: str, match: "Match") -> str | None:
    if not match.picture:
        return None
    stem = "-".join(re.findall(r"\w+", text.lower()))[:_LONGEST_STEM]
    path = folder / f"{stem}-{match.id}.jpg"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(match.picture)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Give --pictures a folder.") from error
    return str(path)


def _pose(pose: tuple[float, float, float]) -> str:
    return "({:.2f}, {:.2f}) facing {:.2f} rad".format(*pose)


def _sides(size: tuple[float, ...]) -> str:
    return " x ".join(f"{side:.2f}" for side in size)


def _rounded(values: tuple[float, ...] | None) -> list[float] | None:
    return None if values is None else [round(float(value), 4) for value in values]


def _plain_detached(one: "DetachedMatch") -> dict[str, Any]:
    return {"part": one.part, "score": round(one.score, 4), "size": _rounded(one.size), "last_seen": one.last_seen}


def _plain_match(match: "Match", picture: str | None) -> dict[str, Any]:
    return {
        "id": match.id,
        "score": round(float(match.score), 4),
        "position": _rounded(match.position),
        "size": _rounded(match.size),
        "voxels": match.voxels,
        "last_seen": match.last_seen,
        "goal": _rounded(match.goal),
        "room": match.room,
        "distance": None if match.distance is None else round(match.distance, 4),
        "picture": picture,
    }
