"""Answers, as `query` and `ask` print them."""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freeocc_ros.query.answers import Answer, Match, Sighting


def print_answer(answer: "Answer", frame_id: str, as_json: bool) -> None:
    if as_json:
        fields = {"text": answer.text, "found": answer.found, "frame_id": frame_id, "message": answer.message}
        matches = [_plain_match(match) for match in answer.matches]
        detached = None if answer.detached is None else [_plain_sighting(one) for one in answer.detached]
        print(json.dumps(fields | {"matches": matches, "detached": detached}), flush=True)
        return
    # JSON's quoting keeps control characters in the text away from the terminal.
    print(f"{json.dumps(answer.text[:200], ensure_ascii=False)}: {answer.message}")
    for match in answer.matches:
        x, y, z = match.position
        size = _sides(match.size)
        goal = "no goal" if match.goal is None else "goal ({:.2f}, {:.2f}) facing {:.2f} rad".format(*match.goal)
        print(f"  #{match.id}  score {match.score:.2f}  at ({x:.2f}, {y:.2f}, {z:.2f}) in {frame_id}  {size} m  {goal}")
    for one in answer.detached or []:
        print(f"  detached part {one.part}  score {one.score:.2f}  {_sides(one.size)} m  no position")


def _sides(size: tuple[float, ...]) -> str:
    return " x ".join(f"{side:.2f}" for side in size)


def _rounded(values: tuple[float, ...]) -> list[float]:
    return [round(float(value), 4) for value in values]


def _plain_sighting(one: "Sighting") -> dict[str, Any]:
    return {"part": one.part, "score": round(one.score, 4), "size": _rounded(one.size), "last_seen": one.last_seen}


def _plain_match(match: "Match") -> dict[str, Any]:
    return {
        "id": match.id,
        "score": round(float(match.score), 4),
        "position": _rounded(match.position),
        "size": _rounded(match.size),
        "voxels": match.voxels,
        "last_seen": match.last_seen,
        "goal": None if match.goal is None else _rounded(match.goal),
    }
