"""Settings from YAML files and from dotted names such as `map.voxel`."""

import difflib
import itertools
import re
import reprlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from freeocc_ros.core.config import Config
from freeocc_ros.core.config.group import Group
from freeocc_ros.core.errors import UserError

_MOST_ENTRIES = 5000
_OUR_NODES = re.compile(r"\*|freeocc|(slam|gaussian|semantic|occupancy|query)_node")


def fields(group: type[Group] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting, by its dotted name."""
    for name, field in group.model_fields.items():
        if isinstance(field.default, Group):
            yield from fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings by their dotted names. The node names of a ROS parameter file are dropped."""
    flat: dict[str, Any] = {}
    pending: list[tuple[str, Any, Any]] = [("", key, value) for key, value in settings.items()][::-1]
    for done in itertools.count():
        if not pending:
            break
        if done + len(pending) > _MOST_ENTRIES:
            raise UserError(f"The settings have over {_MOST_ENTRIES} entries. Does a YAML anchor refer to itself?")
        prefix, key, value = pending.pop()
        if isinstance(value, Mapping):
            prefix = "" if key == "ros__parameters" else f"{prefix}{key}."
            pending += [(prefix, *entry) for entry in value.items()][::-1]
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def read_settings(path: Path, shared: bool = False) -> dict[str, Any]:
    """The dotted settings in a plain YAML file or a ROS parameter file. A `shared` one may be other programs' too."""
    from ruamel.yaml import YAML  # unlike PyYAML, it refuses a repeated key rather than dropping one
    from ruamel.yaml.error import YAMLError

    try:
        settings = YAML(typ="safe", pure=True).load(path) or {}
    except (OSError, YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UserError(f"Cannot read the settings in {path}: {' '.join(str(error).split()[:50])}") from error
    if not isinstance(settings, Mapping):
        raise UserError(f"{path} must hold settings as `name: value`, with a space after the colon.")
    if shared:
        settings = {key: section for key, section in settings.items() if not _is_another_programs(str(key), section)}
    return {name: value for name, value in flatten(settings).items() if name != "use_sim_time"}


def build_config(settings: Mapping[str, Any]) -> Config:
    """The defaults, overridden by dotted settings."""
    known = [name for name, _ in fields()]
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        if name not in known:
            raise UserError(f"There is no setting '{name}'. Did you mean '{_nearest(name, known)}'?")
        group, _, leaf = name.rpartition(".")
        (nested.setdefault(group, {}) if group else nested)[leaf] = value
    try:
        return Config.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        value = "" if isinstance(problem["input"], Mapping) else f" = {reprlib.repr(problem['input']):.80}"
        raise UserError(f"Bad setting {name}{value}: {problem['msg'].removeprefix('Value error, ')}.") from error


def _is_another_programs(node: str, section: Any) -> bool:
    """Whether a section of a ROS parameter file is for nodes by another name, and holds none of our settings."""
    if not isinstance(section, Mapping) or _OUR_NODES.search(node):
        return False
    names = flatten({node: section}).keys()
    is_for_nodes = not any(name.startswith(f"{node}.") for name in names)
    return is_for_nodes and names.isdisjoint(name for name, _ in fields() if "." in name)


def _nearest(name: str, known: list[str]) -> str:
    def likeness(candidate: str) -> float:
        forms = (candidate, candidate.rpartition(".")[2])
        return max(difflib.SequenceMatcher(None, name, form).ratio() for form in forms)

    return max(known, key=likeness)
