"""Saving a map with what takes long to work out from it, so that its readers need not."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from freeocc_ros.core.annotations import hung_on
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.gaussians.state import MapState
from freeocc_ros.storage.map_file import save_map
from freeocc_ros.storage.saved_map import SavedMap
from freeocc_ros.storage.stored_summary import settings_key
from freeocc_ros.storage.summary import describe, summarise


def save_indexed(path: Path, state: MapState, config: Config) -> None:
    """With its summary, and with an id for each thing of its inventory."""
    saved, derived = SavedMap(state, config), {}
    try:
        if state.patches.encoder:
            anchors = {submap.id: submap.anchor_pose for submap in state.main.submaps}
            annotations = hung_on(saved.query.with_known_objects(state.annotations), anchors)
            saved.state = replace(state, annotations=annotations)
        summary = summarise(saved)
        texts = settings_key(config), json.dumps(asdict(summary)), describe(summary)
        derived["summary"] = [text.encode() for text in texts]
    except UserError:
        pass  # its model cannot be had here, say; `info` will tell
    finally:  # nothing here may cost the map
        save_map(path, saved.state, derived)
