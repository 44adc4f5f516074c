"""Writes parameters.md from the config. A test fails when the page is out of date."""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from freeocc_ros.core.config.loading import fields

PAGE = Path(__file__).with_suffix(".md")
_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_INTRODUCTION = """\
# Parameters

The same settings serve the nodes, the command line and Python. A misspelt name is refused with the nearest valid one.

```sh
freeocc up -p robot.radius:=0.3
freeocc map room.bag -o room.map --config settings.yaml
```

A settings file is plain YAML, with nested or dotted names, or a ROS parameter file. Flags override `-p`, which
overrides the file. In Python, `freeocc_ros.core.config.loading.build_config({"robot.radius": 0.3})` makes the config.

`python docs/parameters.py` writes this page from `freeocc_ros/core/config/`.
"""


def allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(field.annotation))
    rules = [
        (sign, getattr(rule, key)) for rule in field.metadata for key, sign in _SIGNS.items() if hasattr(rule, key)
    ]
    return ", ".join(f"{sign} {bound:g}" for sign, bound in rules)


def page() -> str:
    lines = [_INTRODUCTION]
    for group, members in groupby(fields(), lambda item: item[0].rpartition(".")[0]):
        lines += [f"## {group or 'General'}\n", "| Name | Default | Allowed | Meaning |", "| --- | --- | --- | --- |"]
        for name, field in members:
            meaning = " ".join(field.description.split())
            lines.append(f"| `{name}` | `{json.dumps(field.default)}` | {allowed(field)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
