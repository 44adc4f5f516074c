"""A map's cells against the truth, in percent. Only voxels whose truth is known count."""

from dataclasses import dataclass

import numpy as np

from freeocc_ros.core.arrays import Array
from freeocc_ros.evaluation.truth import Truth
from freeocc_ros.map.index import CellIndex

FEWEST_VOXELS_PER_CLASS = 50


@dataclass(frozen=True)
class ClassScore:
    name: str
    voxels: int  # in the truth
    iou: float


@dataclass(frozen=True)
class Scores:
    iou: float
    surface_recall: float
    false_free: float  # of the true surface, the share that is called free
    free_recall: float
    classes: list[ClassScore]  # the largest first; empty if no labels were given

    @property
    def miou(self) -> float | None:
        return self.miou_of_largest(len(self.classes))

    def miou_of_largest(self, count: int) -> float | None:
        return _mean([entry.iou for entry in self.classes[:count]])

    def miou_of_best(self, count: int) -> float | None:
        return _mean(sorted((entry.iou for entry in self.classes), reverse=True)[:count])


def cells_of(points: Array, voxel: float) -> Array:
    """(N, 3) points, such as the centres in an npz export, as cells."""
    return np.floor(points / voxel).astype(np.int32)


def score(truth: Truth, occupied: Array, free: Array, label: Array | None = None) -> Scores:
    """`occupied` and `free` are cells of the truth's size. `label` gives each occupied one's class line."""
    on_surface, in_free_space = find(truth.occupied, occupied), find(truth.free, occupied)
    hits, ghosts = on_surface >= 0, in_free_space >= 0
    return Scores(
        iou=_percent(hits.sum(), len(hits) + ghosts.sum()),
        surface_recall=_percent(hits.sum(), len(hits)),
        false_free=_percent((find(truth.occupied, free) >= 0).sum(), len(hits)),
        free_recall=_percent((find(truth.free, free) >= 0).sum(), len(ghosts)),
        classes=[] if label is None else _by_class(truth, np.append(label, -1), on_surface, in_free_space),
    )


def find(wanted: Array, cells: Array) -> Array:
    """Where each wanted cell is among others, or -1."""
    index = CellIndex()
    rows = index.add(np.ascontiguousarray(cells, np.int32))
    places = np.full(index.size, -1)
    places[rows] = np.arange(len(rows))
    return np.asarray(places[index.find(np.ascontiguousarray(wanted, np.int32))])


def _by_class(truth: Truth, label: Array, on_surface: Array, in_free_space: Array) -> list[ClassScore]:
    """A missed voxel counts against its true class, and a ghost against the class that it was given."""

    def histogram(labels: Array) -> Array:
        return np.bincount(labels[labels >= 0], minlength=len(truth.classes.lines))

    classified = truth.label >= 0
    wanted, given = truth.label[classified], label[on_surface[classified]]
    sizes, right = histogram(wanted), histogram(wanted[wanted == given])
    unions = sizes + histogram(given) + histogram(label[in_free_space]) - right
    return [
        ClassScore(truth.classes.lines[line], int(sizes[line]), _percent(right[line], unions[line]))
        for line in np.argsort(-sizes, kind="stable")
        if sizes[line] >= FEWEST_VOXELS_PER_CLASS and truth.classes.lines[line]
    ]


def _percent(part: float | np.integer, whole: float | np.integer) -> float:
    return float(100 * part / max(whole, 1))


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None
