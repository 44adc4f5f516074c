from dataclasses import replace

import numpy as np

from freeocc_ros.core.frames import Keyframe, Viewpoint
from freeocc_ros.core.packing import pack
from freeocc_ros.nodes.transport.view_feed import ViewFeed, compress, decompress
from scenes.layouts import furnished_room
from scenes.paths import aimed
from scenes.sensor import d435i

CAMERA = d435i(161, 121)
VIEW = furnished_room().scene.render(CAMERA, aimed((0, 0, 1), 0, 0.3))


def keyframe(id, x=0.0, stamp=None):
    pose = aimed((x, 0, 1), 0, 0.3)
    return Keyframe(id, id if stamp is None else stamp, CAMERA, VIEW.colour, VIEW.depth, Viewpoint(pose, 0, pose))


def drain(feed):
    return [view.keyframe for view in iter(feed.take, None)]


def test_a_view_survives_compression():
    view = decompress(compress(keyframe(0), VIEW.depth))
    assert np.abs(view.colour.astype(int) - VIEW.colour).mean() < 4
    assert view.depth.shape == VIEW.depth.shape
    assert np.abs(view.depth - VIEW.depth)[::2, ::2].max() < 0.0011


def test_a_mask_travels_exactly_in_a_small_part_of_its_size():
    plain, mask = compress(keyframe(0), VIEW.depth), VIEW.ids == VIEW.ids[100, 80]
    masked = compress(replace(keyframe(0), moving=mask), VIEW.depth)
    assert np.array_equal(decompress(masked).moving, mask)
    assert len(pack(masked)) - len(pack(plain)) < mask.nbytes / 20
    assert decompress(plain).moving is None


def test_the_newest_goes_first_and_a_rewind_repeats_those_not_encoded():
    feed = ViewFeed()
    for id in range(3):
        feed.add(keyframe(id))
    assert drain(feed) == [2, 1, 0]
    feed.discard(1)
    feed.rewind()
    assert drain(feed) == [2, 0]


def test_views_in_quick_succession_are_skipped_unless_far_apart():
    feed = ViewFeed()
    for id, x in enumerate([0.0, 0.01, 1.0]):
        feed.add(keyframe(id, x, stamp=0.01 * id))
    assert drain(feed) == [2, 0]


def test_a_full_feed_keeps_the_newest_view_of_each_place():
    feed = ViewFeed(capacity=3 * len(pack(compress(keyframe(0), VIEW.depth))))
    for id, x in enumerate([5.0, 9.0, 0.0, 0.0, 0.0, 0.0]):
        feed.add(keyframe(id, x))
    assert drain(feed) == [5, 1, 0]
