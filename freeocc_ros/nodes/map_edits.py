"""The services that name places in the running map, and repair it."""

import math
from collections.abc import Callable
from typing import Any

from freeocc_ros.core.annotations import Annotation, Kind
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.names import checked_name, quoted, without_name
from freeocc_ros.gaussians.repair import drop_part, erase_box, give_name
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.nodes.messages.conversions import check_frame, yaw_from
from freeocc_ros.nodes.messages.vectors import xyz_of
from freeocc_ros.nodes.stage_node import StageNode
from freeocc_ros.srv import DropPart, EraseBox, Name

_KINDS = {Name.Request.POSE: Kind.POSE_NAME, Name.Request.OBJECT: Kind.OBJECT_NAME, Name.Request.ROOM: Kind.ROOM_NAME}


def serve_edits(node: StageNode, stage: Callable[[], GaussianStage], edited: Callable[[], str]) -> None:
    """`edited` is called after each edit, and may add to its reply."""

    def serve(kind: Any, name: str, edit: Callable[[GaussianStage, Any], str]) -> None:
        def answer(request: Any, _: Any) -> Any:
            try:
                message = edit(stage(), request)
            except UserError as error:
                return kind.Response(success=False, message=str(error))
            return kind.Response(success=True, message=f"{message} {edited()}".rstrip())

        node.create_service(kind, name, answer)

    serve(Name, "name", _name)
    serve(EraseBox, "erase_box", _erase)
    serve(DropPart, "drop_part", _drop)


def _name(stage: GaussianStage, request: Name.Request) -> str:
    text = checked_name(request.name)
    if request.remove:
        stage.annotations = without_name(stage.annotations, text)
        return f"Removed the name {quoted(text)}."
    if request.kind not in _KINDS:
        raise UserError("The kind must be 0 for a pose, 1 for an object or 2 for a room.")
    check_frame(request.pose, stage.frame_id, "The pose")
    kind, pose = _KINDS[request.kind], request.pose.pose
    yaw = yaw_from(pose.orientation) if kind is Kind.POSE_NAME else math.nan
    size = xyz_of(request.size) if kind is Kind.OBJECT_NAME else (0.0, 0.0, 0.0)
    give_name(stage, Annotation(kind, xyz_of(pose.position), size, text, None if math.isnan(yaw) else yaw))
    return f"Gave the name {quoted(text)}."


def _erase(stage: GaussianStage, request: EraseBox.Request) -> str:
    erased = erase_box(stage, xyz_of(request.box_min), xyz_of(request.box_max))
    return f"Erased {erased} Gaussians, and the free space in the box."


def _drop(stage: GaussianStage, request: DropPart.Request) -> str:
    drop_part(stage, request.part)
    return f"Dropped part {request.part}."
