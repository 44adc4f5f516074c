"""Whatever is missing gets an error that names it and points to DROID-SLAM's instructions."""

import numpy as np
import pytest
import torch

from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import Frame
from freeocc_ros.slam.stage import SlamStage
from scenes.sensor import d435i

FRAME = Frame(0.0, d435i(160, 120), np.zeros((120, 160, 3), np.uint8), None)


def stage(path, **options):
    return SlamStage(build_config({"slam.poses": "droid", "droid.path": str(path)}), **options)


def refusal(cause):
    return pytest.raises(UserError, match=f"{cause}.*\nhttps://github.com/princeton-vl/DROID-SLAM")


def test_no_install():
    with refusal("No module named 'droid'.*set droid.path"):
        stage("")


def test_a_folder_that_is_no_clone(tmp_path):
    with refusal("has no droid.py"):
        stage(tmp_path)


def test_an_extension_that_was_not_built(clone):
    (clone / "droid_slam" / "droid.py").write_text("import droid_backends")
    with refusal("droid_backends"):
        stage(clone)


def test_no_gpu(clone, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with refusal("needs an NVIDIA GPU"):
        stage(clone)


def test_no_weights(clone):
    (clone / "droid.pth").unlink()
    with refusal("weights are not at .*droid.pth"):
        stage(clone)


@pytest.mark.parametrize("spoil", [lambda real: b"", lambda real: b"<html>Too many downloads", lambda real: real[:200]])
def test_weights_that_did_not_download(clone, spoil):
    (clone / "droid.pth").write_bytes(spoil((clone / "droid.pth").read_bytes()))
    with refusal("did not start with .*droid.pth"):
        stage(clone).process(FRAME)


def test_an_existing_map_is_not_mapped_over(clone):
    with pytest.raises(UserError, match="existing map"):
        stage(clone, first_keyframe_id=7).process(FRAME)
