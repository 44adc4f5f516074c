import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A folder laid out as DROID-SLAM's, with the stand-in for its code, on a machine that claims to have a GPU."""
    folder = tmp_path / "DROID-SLAM"
    (folder / "droid_slam").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("stand_in.py"), folder / "droid_slam" / "droid.py")
    torch.save({"module.update.weight.2.weight": torch.zeros(3)}, folder / "droid.pth")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield folder
    sys.modules.pop("droid", None)


@pytest.fixture
def droid(clone):
    """The stand-in's class, whose attributes say what it sees and how it errs."""
    sys.path.insert(0, str(clone / "droid_slam"))
    return importlib.import_module("droid").Droid
