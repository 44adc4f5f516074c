"""Answers, as `query` and `ask` print them."""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freeocc_ros.query.answers import Answer, Match


def print_answer(answer: "Answer", frame_id: str, as_json: bool) -> None:
    if as_json:
        matches = [_plain(match) for match in answer.matches]
        print(
            json.dumps({"text": answer.text, "found": answer.found, "frame_id": frame_id, "matches": matches}),
            flush=True,
        )
        return
    # JSON's quoting keeps control characters in the text away from the terminal.
    print(f"{json.dumps(answer.text[:200], ensure_ascii=False)}: {answer.message}")
    for match in answer.matches:
        x, y, z = match.position
        size = " x ".join(f"{side:.2f}" for side in match.size)
        goal = "no goal" if match.goal is None else "goal ({:.2f}, {:.2f}) facing {:.2f} rad".format(*match.goal)
        print(f"  #{match.id}  score {match.score:.2f}  at ({x:.2f}, {y:.2f}, {z:.2f}) in {frame_id}  {size} m  {goal}")


def _plain(match: "Match") -> dict[str, Any]:
    def rounded(values: tuple[float, ...]) -> list[float]:
        return [round(float(value), 4) for value in values]

    return {
        "id": match.id,
        "score": round(float(match.score), 4),
        "position": rounded(match.position),
        "size": rounded(match.size),
        "voxels": match.voxels,
        "last_seen": match.last_seen,
        "goal": None if match.goal is None else rounded(match.goal),
    }
