"""The config as ROS parameters."""

import sys
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from freeocc_ros.core.config import Config
from freeocc_ros.core.config.loading import build_config, fields, flatten

_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def declare_config(node: Node, adjustable: tuple[str, ...]) -> Config:
    """Validate the overrides that the node declared by itself, then declare every setting properly."""
    given = {name: item.value for name, item in node.get_parameters_by_prefix("").items() if is_setting(name)}
    config = build_config(given)
    for name in given:
        node.undeclare_parameter(name)
    values = flatten(config.model_dump(mode="json"))
    for name, field in fields():
        node.declare_parameter(name, values[name], _describe(field, name.startswith(adjustable)), ignore_override=True)
    return config


def is_setting(name: str) -> bool:
    return not name.startswith(_ROS_OWN)


def adjusted(config: Config, changes: dict[str, Any]) -> Config:
    return build_config(flatten(config.model_dump(mode="json")) | changes)


def _describe(field: FieldInfo, adjustable: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=field.description or "", read_only=not adjustable)
    if get_origin(field.annotation) is Literal:
        descriptor.additional_constraints = f"One of: {', '.join(map(str, get_args(field.annotation)))}."
    bounds = {
        key: getattr(rule, key) for rule in field.metadata for key in ("ge", "gt", "le", "lt") if hasattr(rule, key)
    }
    low, high = bounds.get("ge", bounds.get("gt", -sys.maxsize)), bounds.get("le", bounds.get("lt", sys.maxsize))
    if bounds and field.annotation is int:
        descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
    elif bounds and field.annotation is float:
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(low), to_value=float(high))]
    return descriptor
