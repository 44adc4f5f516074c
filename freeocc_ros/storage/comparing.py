"""What changed from one saved map to another."""

from dataclasses import replace

from freeocc_ros.core.annotations import Kind
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.gaussians.stage import GaussianStage
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.query.changes import Change, report
from freeocc_ros.query.language import Language
from freeocc_ros.storage.merging import check_encoders, differences, laid_over


def changes_between(old: MapState, new: MapState, config: Config) -> list[Change]:
    """In the old map's frame, on which the new one is laid first."""
    if old.frame_id != new.frame_id:
        raise UserError(f"they are in different frames, '{old.frame_id}' and '{new.frame_id}'.")
    encoder = check_encoders(old, new)
    stages = {Kind.VANISHED: GaussianStage(config, old), Kind.APPEARED: laid_over(old, new, config)}
    changes = [
        replace(one.annotation, feature=stages[one.annotation.kind].feature_of(one.surfaces.splats["patch"]))
        for one in differences(stages[Kind.VANISHED].blocks, stages[Kind.APPEARED].blocks)
    ]
    vocabulary = None
    if encoder and changes:
        language = Language(encoder)
        language.learn(old.patches.names + new.patches.names)
        vocabulary = language.vocabulary
    return report([replace(one, noticed=new.stamp) for one in changes], vocabulary)
