"""A slam stage that localises in a map file, of which it reads only the views and the surfels."""

from pathlib import Path

from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.slam.localisation.initial_pose import InitialPose
from freeocc_ros.slam.stage import SlamStage
from freeocc_ros.storage.map_file import check_frame, load_map, load_stored
from freeocc_ros.storage.surface import surface_of, unpacked_surface


def localiser_for(path: Path, config: Config) -> SlamStage:
    state, stored = load_stored(path, "surface", views=True) or (load_map(path, features=False), None)
    check_frame(path, state, config.input.map_frame)
    surface = unpacked_surface(stored) if stored else surface_of(state)
    if not len(surface):
        raise UserError(f"{path} is empty or not in metres, so nothing can be localised in it.")
    stage = SlamStage(config, state.next_keyframe_id, memory=state.tracking, surface=surface, localise_only=True)
    if pose := InitialPose.of(config.slam):
        stage.start_from(pose)
    return stage
