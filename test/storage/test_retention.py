import pytest

from freeocc_ros.storage.retention import SPARES_KEPT, Retention


class Run:
    def __init__(self, folder):
        self.folder, self.retention, self.number = folder, Retention(), 0
        (folder / "floor").write_text("a map")

    def replace(self, gaussians):
        (autosave := self.folder / f"{self.number}.autosave").touch()
        self.number += 1
        self.retention.retire(autosave, gaussians)
        self.retention.prune()
        return autosave

    def save(self, gaussians):
        (self.folder / "floor").write_text("a map" * gaussians)
        self.retention.saved(self.folder / "floor", gaussians)

    def idle(self):
        for _ in range(10):
            self.replace(0)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


@pytest.mark.parametrize("saves", [False, True])
def test_loading_a_map_again_and_again_leaves_a_few_autosaves(run, saves):
    for size in range(1000, 1020):
        run.retention.loaded(run.folder / "floor", size)
        if saves:
            run.save(size + 1)
        last = run.replace(size + 2)
    assert len(list(run.folder.glob("*.autosave"))) == SPARES_KEPT
    assert last.exists()


def test_a_map_that_was_never_saved_or_has_grown_since_stays(run):
    unsaved = run.replace(1000)
    run.save(1000)
    grown = run.replace(1200)
    run.idle()
    assert (unsaved.exists(), grown.exists()) == (True, True)
    assert len(list(run.folder.glob("*.autosave"))) == 2 + SPARES_KEPT


@pytest.mark.parametrize("fate", [lambda run: (run.folder / "floor").unlink(), lambda run: run.save(7)])
def test_a_spare_stays_once_its_copy_is_gone_or_holds_another_map(run, fate):
    run.save(1000)
    autosave = run.replace(1000)
    fate(run)
    run.idle()
    assert autosave.exists()
