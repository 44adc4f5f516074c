import sys

import pytest

from freeocc_ros.cli import checks
from freeocc_ros.core.config.loading import build_config
from freeocc_ros.core.errors import UserError
from freeocc_ros.occupancy import cpu, devices

CONFIG = build_config({"semantics.enabled": False})


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gtsam", None)
    with pytest.raises(UserError, match=r"gtsam does not load.*Install freeocc_ros again"):
        list(checks.install(CONFIG))


@pytest.mark.parametrize("error", [0, 655])
def test_a_stand_in_gpu_passes_only_if_it_agrees_with_the_cpu(monkeypatch, error):
    def project(blocks, rows):
        cpu.project(blocks, rows)
        blocks["probability"][rows] += error

    monkeypatch.setattr(devices, "gpu_projector", lambda: project)
    if error:
        with pytest.raises(UserError, match=r"differs from the CPU's.*set device to cpu"):
            list(checks.gpu(CONFIG))
    else:
        assert [finding.status for finding in checks.gpu(CONFIG)] == ["ok"]


def test_doctor_fails_on_a_missing_gpu_and_goes_on(freeocc, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    lines = freeocc("doctor", "--no-camera", "--no-semantics", "--device", "cuda", status=1).stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["install", "model", "gpu", "ros"]
    assert lines[2].startswith("fail")
    assert "`cuda` extra" in lines[2]


def test_a_model_with_files_missing_is_named(tmp_path):
    with pytest.raises(UserError, match=r"lacks.*Set semantics\.model"):
        list(checks.model(build_config({"semantics.model": str(tmp_path)})))
