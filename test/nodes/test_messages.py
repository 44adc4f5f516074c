"""The streams' messages, through real serialisation. rosbags reads them from the .msg files alone."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from freeocc_ros.core.annotations import Annotation, Kind, as_vector
from freeocc_ros.core.camera import Camera
from freeocc_ros.core.config import Config
from freeocc_ros.core.errors import UserError
from freeocc_ros.core.frames import DepthNoise, Keyframe, OdometryFix, PoseCorrection, Viewpoint
from freeocc_ros.core.patches import Crop, PatchUpdate
from freeocc_ros.core.rotations import pose_from
from freeocc_ros.core.updates import SPLAT, BlockMask, DetachedUpdate, FeatureView, PartUpdate
from freeocc_ros.nodes.client import Client
from freeocc_ros.nodes.messages.keyframes import SlamUpdate
from freeocc_ros.nodes.messages.semantics import CompressedView
from freeocc_ros.nodes.messages.tracking import RunStart
from freeocc_ros.nodes.transport import links
from freeocc_ros.nodes.transport.tracking_changes import TrackingDiffer, applied
from freeocc_ros.occupancy.devices import random_blocks
from freeocc_ros.slam.graph.database import Snapshot
from freeocc_ros.slam.graph.state import AnchoredPoses, TrackingState
from freeocc_ros.slam.localisation.surfels import COLUMNS, SurfaceMap

MESSAGES = Path(__file__).parents[2] / "msg"
KEYFRAMES = links.keyframes(Config())


class Maker:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def flag(self):
        return self.rng.random() < 0.5

    def maybe(self, value):
        return value if self.flag() else None

    def count(self, most=4):
        return int(self.rng.integers(most + 1))

    def ids(self, *shape):
        return self.rng.integers(0, 2**40, shape)

    def stamp(self):
        return int(self.rng.choice([0, 1000, 1_800_000_000])) + int(self.rng.integers(10**9)) * 1e-9

    def poses(self, count):
        turns = Rotation.random(count + 1, self.rng).as_quat()[1:]
        return pose_from(self.rng.normal(0, 100, (count, 3)), turns)

    def camera(self):
        return Camera(1 + self.count(9), 1 + self.count(9), *self.rng.uniform(1, 500, 4))

    def depth(self, camera):
        return self.rng.uniform(-1, 5, (camera.height, camera.width)).clip(0).astype(np.float32)

    def file(self):
        return self.rng.integers(0, 256, 1 + self.count(30), np.uint8)

    def viewpoint(self):
        return Viewpoint(self.poses(1)[0], self.ids(1)[0], self.poses(1)[0], self.ids(1)[0], self.flag())

    def keyframe(self):
        camera = self.camera()
        colour = self.rng.integers(0, 256, (camera.height, camera.width, 3), np.uint8)[..., ::-1]
        view = self.ids(1)[0], self.stamp(), camera, colour, self.maybe(self.depth(camera)), self.viewpoint()
        noise, odometry = DepthNoise(*self.rng.random(2)), self.maybe(self.poses(1)[0])
        variance, moving = self.maybe(self.depth(camera)), self.maybe(self.depth(camera) > 2)
        body = self.maybe(self.rng.random((1 + self.count(), 3), np.float32))
        return Keyframe(*view, noise, odometry, self.flag(), variance, moving, sensor="rear" * self.flag(), body=body)

    def slam_update(self):
        count = 1 + self.count()
        scaled = self.poses(count) @ np.diag([1.7, 1.7, 1.7, 1.0])
        correction = PoseCorrection(self.ids(count), scaled, self.ids(count), self.flag())
        return SlamUpdate(self.maybe(correction), self.maybe(self.keyframe()))

    def view(self):
        images = self.file(), self.file(), self.maybe(self.file())
        return CompressedView(self.ids(1)[0], self.stamp(), self.camera(), self.viewpoint(), *images)

    def names(self):
        return ["cup", "chaise à roulettes", ""][: self.count(3)]

    def features(self):
        camera, features = self.camera(), self.rng.normal(size=self.rng.integers(1, 6, 3)).astype(np.float16)
        return FeatureView(
            "model", self.ids(1)[0], self.viewpoint(), camera, self.depth(camera), features, self.names()
        )

    def patches(self):
        count = self.count()
        ids, codes = self.rng.integers(0, 999, count, np.int32), self.rng.integers(-127, 128, (count, 7), np.int8)
        boxes, picture = self.rng.integers(0, 256, (count, 4), np.uint8), self.rng.integers(0, 256, 9, np.uint8)
        crops = [Crop(3), *(Crop(4, ids, boxes, code, 0.5, picture) for code in codes[:1])]
        numbers = self.rng.random((2, count), np.float32)
        return PatchUpdate("model", self.flag(), ids, codes, *numbers, self.names(), crops)

    def blocks(self, stamp=None):
        coordinates = np.unique(self.rng.integers(-9, 9, (self.count(), 3)), axis=0)
        trail, flags = self.rng.random((self.count(), 3), np.float32), self.rng.random(3) < 0.5
        return dataclasses.replace(
            random_blocks(self.rng, coordinates, 3),
            stamp=self.stamp() if stamp is None else stamp,
            trail=trail,
            position=self.maybe(self.rng.random(3)),
            **dict(zip(("complete", "scaled", "retraced"), flags, strict=True)),
        )

    def detached(self):
        ids, stamp = self.ids(self.count()).tolist(), self.stamp()
        changed = ids[-1:] + ids[-1:] + ids[: self.count(len(ids))]
        return DetachedUpdate(ids, [PartUpdate(id, self.blocks(stamp)) for id in changed])

    def anchored(self, count):
        return AnchoredPoses(self.poses(count), self.ids(count), self.ids(count))

    def snapshot(self):
        return Snapshot(self.camera(), self.file(), self.file())

    def tracking_state(self, most_frames=5):
        frames, keyframes, edges = self.count(most_frames), 1 + self.count(), self.count()
        path, views = (self.rng.random(frames), self.anchored(frames)), [self.snapshot() for _ in range(keyframes)]
        graph = self.rng.integers(0, keyframes, (edges, 2)), self.rng.random((edges, 6, 6))
        return TrackingState(*path, self.anchored(keyframes), views, *graph, self.anchored(self.count()))

    def tracking(self):
        return TrackingDiffer().changes(self.tracking_state(), self.maybe(OdometryFix(self.stamp(), *self.poses(2))))

    def run_start(self):
        free = BlockMask(self.rng.integers(-9, 9, (2, 3), np.int32), self.rng.integers(0, 99, (2, 8), np.uint64))
        surface = self.maybe(SurfaceMap(0.1, self.rng.random((5, COLUMNS), np.float32), 0.05, free))
        return RunStart(self.ids(1)[0], self.tracking(), surface or SurfaceMap(), surface is not None)

    def annotations(self):
        place, size, feature = *map(as_vector, self.rng.random((2, 3))), self.rng.random(self.count()).astype("f2")
        return [
            Annotation(kind, place, size, "näme", self.maybe(0.5), colour=(1, 2, 3), feature=feature) for kind in Kind
        ]


KINDS = [
    (KEYFRAMES, Maker.slam_update),
    (links.VIEWS, Maker.view),
    (links.FEATURES, Maker.features),
    (links.PATCHES, Maker.patches),
    (links.GAUSSIANS, Maker.blocks),
    (links.DETACHED, Maker.detached),
    (links.TRACKING, Maker.tracking),
    (links.RUN_START, Maker.run_start),
]


def plain(value):
    if dataclasses.is_dataclass(value):
        return {name: plain(item) for name, item in vars(value).items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def written(link, value):
    message = link.message()
    link.write(message, value)
    return message


def sent(link, value):
    return link.read(deserialize_message(serialize_message(written(link, value)), link.message))


@pytest.fixture(scope="module")
def types():
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in MESSAGES.glob("*.msg"):
        store.register(get_types_from_msg(path.read_text(), f"freeocc_ros/msg/{path.stem}"))
    return store


@pytest.fixture
def recorder(ros):
    """For a link, a function from a value to the bytes that a bag would hold."""

    def for_link(link):
        publisher, heard = client.node.create_publisher(link.message, link.topic, 1), []
        client.node.create_subscription(link.message, link.topic, heard.append, 1, raw=True)
        assert client.wait(publisher.get_subscription_count, 20)

        def recorded(value):
            publisher.publish(written(link, value))
            assert client.wait(lambda: heard, 20)
            return heard.pop()

        return recorded

    with Client() as client:
        yield for_link


@pytest.mark.parametrize(("link", "make"), KINDS, ids=[link.name for link, _ in KINDS])
def test_a_value_survives_exactly_and_so_it_does_through_another_implementation(link, make, types, recorder):
    name, recorded = f"freeocc_ros/msg/{link.message.__name__}", recorder(link)
    for seed in range(40):
        value = make(Maker(seed))
        assert plain(sent(link, value)) == plain(value), seed
        theirs = types.serialize_cdr(types.deserialize_cdr(recorded(value), name), name)
        assert plain(link.read(deserialize_message(bytes(theirs), link.message))) == plain(value), seed


def test_a_keyframe_has_the_layout_that_its_file_describes(types, recorder):
    keyframe = dataclasses.replace(Maker(0).keyframe(), camera=Camera(3, 2, 10, 11, 1, 0.5), stamp=12.25)
    images = {"colour": np.arange(18, dtype=np.uint8).reshape(2, 3, 3), "depth": np.float32([[1, 2, 3], [4, 5, 6]])}
    data = recorder(KEYFRAMES)(SlamUpdate(keyframe=dataclasses.replace(keyframe, **images)))
    message = types.deserialize_cdr(data, "freeocc_ros/msg/SlamUpdate")
    (theirs,) = message.keyframe
    assert (message.header.stamp.sec, message.header.stamp.nanosec) == (12, 250_000_000)
    assert theirs.camera.k.tolist() == [10, 0, 1, 0, 11, 0.5, 0, 0, 1]
    assert theirs.viewpoint.pose[[3, 7, 11]].tolist() == keyframe.viewpoint.pose[:3, 3].tolist()
    assert (theirs.colour.encoding, theirs.colour.step, theirs.colour.data.tolist()) == ("rgb8", 9, [*range(18)])
    assert (theirs.depth.step, theirs.depth.data.view("<f4").tolist()) == (12, [1, 2, 3, 4, 5, 6])


def test_a_gaussian_has_the_layout_that_its_file_describes():
    text = (MESSAGES / "GaussianBlocks.msg").read_text()
    described = re.findall(r"#\s+at\s+(\d+)\s+([a-z]+\d+)(\[3])?\s+(\w+)", text)
    assert f"record of {SPLAT.itemsize} bytes" in text
    assert {name: (np.dtype((kind, (3,) if three else ())), int(at)) for at, kind, three, name in described} == {
        name: field for name, field in SPLAT.fields.items() if name not in ("spills", "leaves")
    }


@pytest.mark.parametrize("coordinates", [[(1, 2, 3), (0, 0, 0), (1, 2, 3)], [(0, -(2**31), 0)]], ids=["twice", "far"])
def test_blocks_that_would_overwrite_others_are_refused(coordinates):
    with pytest.raises(ValueError, match="distinct, and within"):
        sent(links.GAUSSIANS, random_blocks(Maker(0).rng, np.array(coordinates), 3))


def test_depth_that_is_no_reading_becomes_zero():
    depth = np.float32([[np.nan, np.inf, -np.inf, -1.0, 2.5]])
    keyframe = Keyframe(0, 0.0, Camera(5, 1, 9, 9, 2, 0), np.zeros((1, 5, 3), np.uint8), depth, Maker(0).viewpoint())
    assert sent(KEYFRAMES, SlamUpdate(keyframe=keyframe)).keyframe.depth.tolist() == [[0, 0, 0, 0, 2.5]]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"depth": np.zeros((20, 20), np.float32)}, "`depth` is not a"),
        ({"camera": Camera(0, 0, 1, 1, 0, 0)}, "0x0"),
        ({"camera": Camera(4, 4, 0, 0, 0, 0)}, "focal"),
        ({"viewpoint": Viewpoint(np.zeros((4, 4)), 0, np.eye(4))}, "`pose` holds what is no pose"),
        ({"viewpoint": Viewpoint(pose_from((1, 2, 3), (0, 0, 0, 1)).T, 0, np.eye(4))}, "row-major"),
        ({"viewpoint": Viewpoint(np.eye(4), 0, np.full((4, 4), np.nan))}, "`anchor_pose` holds NaN"),
        ({"noise": DepthNoise(0.0, 0.0)}, "noise_base"),
    ],
)
def test_a_faulty_keyframe_is_refused_with_the_reason(changes, complaint):
    with pytest.raises((ValueError, UserError), match=complaint):
        sent(KEYFRAMES, SlamUpdate(keyframe=dataclasses.replace(Maker(0).keyframe(), **changes)))


def sequences_in(message):
    for name in message.get_fields_and_field_types():
        field = getattr(message, name)
        if hasattr(field, "typecode") and not getattr(message, "format", ""):
            yield field
        for inner in field if isinstance(field, list) else [field]:
            if hasattr(inner, "get_fields_and_field_types"):
                yield from sequences_in(inner)


@pytest.mark.parametrize(("link", "make"), KINDS, ids=[link.name for link, _ in KINDS])
def test_no_array_can_be_cut_short_unnoticed(link, make):
    """The compiled loops check no bounds. Compressed images are checked as they are decoded."""
    for seed in range(5):
        message = written(link, make(Maker(seed)))
        for field in filter(len, list(sequences_in(message))):
            last = field.pop()
            with pytest.raises((ValueError, UserError)):
                link.read(message)
            field.append(last)


def evolved(state, maker):
    """The path grows or is thinned or moved, and keyframes come and go."""
    more, kept = maker.tracking_state(300), np.flatnonzero(maker.rng.random(len(state.keyframes)) < 0.8)
    rows = np.flatnonzero(maker.rng.random(len(state.frames)) < maker.rng.choice([1.0, 0.998]))
    frames = state.frames[rows] + more.frames
    if maker.flag() and len(frames):
        frames.poses[maker.count(len(frames) - 1), 0, 3] += 1e-6
    stamps, views = np.append(state.stamps[rows], more.stamps), [state.snapshots[row] for row in kept]
    keyframes = state.keyframes[kept] + more.keyframes
    return dataclasses.replace(
        more, stamps=stamps, frames=frames, keyframes=keyframes, snapshots=views + more.snapshots
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_trackers_changes_add_up_to_its_state(seed):
    maker, differ, state, held = Maker(seed), TrackingDiffer(), TrackingState(), TrackingState()
    for _ in range(12):
        state = evolved(state, maker)
        held = applied(held, sent(links.TRACKING, differ.changes(state, None)))
        assert plain(held) == plain(state)


def test_a_step_along_a_long_path_costs_little_and_needs_what_came_before():
    maker, differ = Maker(0), TrackingDiffer()
    state = dataclasses.replace(maker.tracking_state(), stamps=np.arange(20_000.0), frames=maker.anchored(20_000))
    differ.changes(state, None)
    longer = dataclasses.replace(state, stamps=np.arange(20_060.0), frames=state.frames + maker.anchored(60))
    changes = differ.changes(longer, None)
    assert len(serialize_message(written(links.TRACKING, changes))) < 30_000
    assert not changes.added.snapshots
    with pytest.raises(UserError, match="begin with a snapshot"):
        applied(TrackingState(), changes)


def test_annotations_survive_exactly():
    annotations = Maker(0).annotations()
    assert plain(sent(links.ANNOTATIONS, annotations)) == plain(annotations)
