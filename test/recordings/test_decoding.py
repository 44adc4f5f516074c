import gzip
import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from freeocc_ros.core.frames import NO_RETURN_M
from freeocc_ros.recordings.decoding.compression import zstd
from freeocc_ros.recordings.decoding.depth_units import DepthUnit
from freeocc_ros.recordings.decoding.image_messages import decode_colour, decode_depth
from freeocc_ros.recordings.losses import BadImageError

from .builders import encode, encode_rvl, ros2, view

quick = settings(derandomize=True, deadline=None, max_examples=50, database=None)
depths = arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=12))
RGB, MILLIMETRES = view()


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("encoding", "channels"),
    [("rgb8", [0, 1, 2]), ("bgr8", [2, 1, 0]), ("rgba8", [0, 1, 2, 1]), ("bgra8", [2, 1, 0, 1])],
)
def test_colour_encodings(encoding, channels, padding):
    colour = decode_colour(ros2.image(0, RGB[..., channels], encoding, padding=padding, big_endian=True))
    np.testing.assert_array_equal(colour, RGB)
    assert colour.flags.writeable


def test_mono_becomes_grey():
    np.testing.assert_array_equal(decode_colour(ros2.image(0, RGB[..., 1], "mono8")), RGB[..., [1, 1, 1]])


@quick
@given(depths, st.sampled_from(["16UC1", "mono16", "32FC1"]), st.integers(0, 7), st.booleans())
def test_raw_depth_survives_padding_and_byte_order(pixels, encoding, padding, big_endian):
    pixels = pixels.astype(np.float32) if encoding == "32FC1" else pixels
    message = ros2.image(0, pixels, encoding, padding=padding, big_endian=big_endian)
    np.testing.assert_array_equal(decode_depth(message), pixels)


@quick
@given(depths, st.sampled_from(["", " png", " rvl"]))
def test_compressed_depth_is_lossless(pixels, codec):
    payload = encode_rvl(pixels) if "rvl" in codec else encode(pixels)
    message = ros2.compressed(0, struct.pack("<iff", 0, 7.0, 9.0) + payload, f"16UC1; compressedDepth{codec}")
    np.testing.assert_array_equal(decode_depth(message), pixels)


def test_rvl_by_hand():
    # Two zeros, then two readings: +5 is zigzag 10 (nibbles A, 1), and -1 is zigzag 1.
    data = bytes(12) + struct.pack("<III", 4, 1, 0x22A11000)
    assert decode_depth(ros2.compressed(0, data, "16UC1; compressedDepth rvl")).tolist() == [[0, 0, 5, 4]]


@pytest.mark.parametrize(("codec", "encoder"), [("png", encode), ("rvl", encode_rvl)])
def test_compressed_float_depth_is_inverse_depth(codec, encoder):
    metres, a, b = MILLIMETRES / 1000, 10100.0, 1 - 10100 / 10
    stored = np.rint(a / metres + b).astype(np.uint16)
    stored[0, 0] = metres[0, 0] = 0
    message = ros2.compressed(0, struct.pack("<iff", 0, a, b) + encoder(stored), f"32FC1; compressedDepth {codec}")
    np.testing.assert_allclose(DepthUnit().metres(decode_depth(message)), metres, atol=0.001)


@pytest.mark.parametrize(
    ("form", "extension", "given_to_opencv"),
    [
        ("rgb8; jpeg compressed bgr8", ".jpg", RGB[..., ::-1]),
        ("jpeg", ".jpg", RGB[..., ::-1]),
        ("bgr8; png compressed bgr8", ".png", RGB[..., ::-1]),
        ("bgr8; tiff compressed bgr8", ".tiff", RGB[..., ::-1]),
        ("rgb8; png compressed rgb8", ".png", RGB),
    ],
)
def test_compressed_colour(form, extension, given_to_opencv):
    colour = decode_colour(ros2.compressed(0, encode(given_to_opencv, extension), form))
    assert np.abs(colour.astype(int) - RGB).max() <= (6 if extension == ".jpg" else 0)


def test_what_is_no_distance_becomes_zero_unless_it_means_nothing_in_range():
    floats = np.array([[np.nan, np.inf, -np.inf, -1.0, 0.0, 1.5]], np.float32)
    assert DepthUnit().metres(floats).tolist() == [[0, NO_RETURN_M, 0, 0, 0, 1.5]]
    np.testing.assert_allclose(DepthUnit().metres(np.array([[0, 65535, 1500]], np.uint16)), [[0, 0, 1.5]], rtol=1e-6)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ((MILLIMETRES // 16).astype(np.uint8), "8 bits"),
        (RGB, "colour picture"),
        (MILLIMETRES // 16, "8 bits"),
        ((MILLIMETRES // 30 - 50) * 257, "8 bits"),
        (MILLIMETRES.astype(np.float32), "input.depth_unit"),
        (MILLIMETRES * 10, "input.depth_unit"),
        (MILLIMETRES // 1000, "input.depth_unit"),
        (MILLIMETRES / np.float32(1e6), "input.depth_unit"),
    ],
)
def test_depth_that_would_make_a_wrong_map_is_refused(stored, cause):
    with pytest.raises(BadImageError, match=cause):
        DepthUnit().metres(stored)


def test_an_obstacle_that_fills_the_view_is_kept():
    unit, near = DepthUnit(), np.full_like(MILLIMETRES, 200)
    unit.metres(MILLIMETRES)
    np.testing.assert_allclose(unit.metres(near), 0.2)


def test_a_pole_before_a_distant_scene_is_kept():
    stored = MILLIMETRES * 10
    stored[:, 31:34] = 2000
    assert DepthUnit().metres(stored).min() == pytest.approx(2.0)


def test_a_given_unit_is_believed():
    np.testing.assert_allclose(DepthUnit(given=1e-4).metres(MILLIMETRES * 10), MILLIMETRES / 1000, rtol=1e-6)


@pytest.mark.parametrize("side", [5000, 100_000])
def test_gigantic_images_are_refused_by_their_headers(side):
    raw = ros2.image(0, MILLIMETRES, "16UC1")
    raw.width = raw.height = side
    png = bytearray(encode(MILLIMETRES))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    rvl = ros2.compressed(0, bytes(12) + struct.pack("<III", side, side, 0), "16UC1; compressedDepth rvl")
    for message in (raw, ros2.compressed(0, bytes(png), "png"), rvl):
        with pytest.raises(BadImageError, match="4096 pixels"):
            decode_depth(message)


@pytest.mark.parametrize("extension", [".png", ".jpg"])
def test_an_image_that_is_cut_short_is_not_padded(extension):
    data = encode(np.random.default_rng(0).integers(0, 255, RGB.shape, np.uint8), extension)
    with pytest.raises(BadImageError, match="damaged"):
        decode_colour(ros2.compressed(0, data[: len(data) // 2], extension[1:]))


def test_short_or_foreign_raw_images_name_their_fault():
    short = ros2.image(0, RGB, "rgb8")
    short.data = short.data[:-1]
    faults = {"too few bytes": short, "h264": ros2.image(0, RGB, "h264"), "95x72": ros2.image(0, RGB[:, 1:], "yuyv")}
    for fault, message in faults.items():
        with pytest.raises(BadImageError, match=fault):
            decode_colour(message)


@quick
@given(st.binary(max_size=64))
def test_any_rvl_bytes_give_an_image_or_a_clear_error(code):
    message = ros2.compressed(0, bytes(12) + struct.pack("<II", 3, 2) + code, "16UC1; compressedDepth rvl")
    with suppress(BadImageError):
        assert decode_depth(message).shape == (2, 3)


def test_yuv():
    packed = np.dstack([np.full((4, 4), 81, np.uint8), np.tile(np.array([90, 240], np.uint8), (4, 2))])
    for pixels, encoding in ((packed, "yuv422_yuy2"), (cv2.merge(cv2.split(packed)[::-1]), "yuv422")):
        np.testing.assert_allclose(decode_colour(ros2.image(0, pixels, encoding))[0, 0], (255, 0, 0), atol=2)


def yuv_planes(encoding):
    """In video range, by BT.601."""
    r, g, b = np.moveaxis(RGB / 255, -1, 0)
    luma = 0.299 * r + 0.587 * g + 0.114 * b
    chroma = np.dstack([128 + 224 * (b - luma) / 1.772, 128 + 224 * (r - luma) / 1.402])
    chroma = {"nv12": chroma[::2, ::2], "nv21": chroma[::2, ::2, ::-1], "nv24": chroma}[encoding]
    return np.vstack([16 + 219 * luma, chroma.reshape(-1, RGB.shape[1])]).round().astype(np.uint8)


def mosaic(pattern):
    rows, columns = np.indices(RGB.shape[:2])
    return RGB[rows, columns, np.array(["rgb".index(letter) for letter in pattern])[2 * (rows % 2) + columns % 2]]


PACKED = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_YUY2)
OTHER_ENCODINGS = {
    "yuyv": PACKED,
    "uyvy": PACKED[..., ::-1],
    "rgb16": RGB * np.uint16(257),
    "bgra16": RGB[..., [2, 1, 0, 0]] * np.uint16(16),
    "8UC3": RGB[..., ::-1],
    "32FC3": RGB[..., ::-1] / np.float32(255),
    "bayer_grbg16": mosaic("grbg") * np.uint16(257),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    **{encoding: yuv_planes(encoding) for encoding in ("nv12", "nv21", "nv24")},
}


@pytest.mark.parametrize("encoding", OTHER_ENCODINGS)
def test_the_other_encodings_of_sensor_msgs(encoding):
    message = ros2.image(0, OTHER_ENCODINGS[encoding], encoding)
    message.height = len(RGB)
    np.testing.assert_allclose(decode_colour(message), RGB, atol=5)


def test_a_compressed_mosaic_is_demosaiced():
    message = ros2.compressed(0, encode(mosaic("rggb")), "bayer_rggb8; png compressed ")
    np.testing.assert_allclose(decode_colour(message), RGB, atol=5)


def test_dim_infrared_fills_the_grey_scale():
    infrared = RGB[..., 1] * np.uint16(4)
    for message in (ros2.image(0, infrared, "mono16"), ros2.compressed(0, encode(infrared), "mono16; png compressed ")):
        np.testing.assert_allclose(
            decode_colour(message)[..., 0], (infrared / np.quantile(infrared, 0.99) * 255).clip(0, 255), atol=8
        )


@pytest.mark.parametrize(("encoding", "kind"), [("64FC1", "f8"), ("32SC1", "i4"), ("16SC1", "i2")])
def test_depth_of_any_type(encoding, kind):
    stored = (MILLIMETRES / (1000 if kind == "f8" else 1)).astype(kind)
    metres = DepthUnit().metres(decode_depth(ros2.image(0, stored, encoding)))
    np.testing.assert_allclose(metres, MILLIMETRES / 1000, rtol=1e-6)


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_the_zstd_transport(compress):
    def packed(raw, cut=None):
        header = struct.pack("<IIBII", raw.height, raw.width, raw.is_bigendian, raw.step, len(raw.encoding))
        return ros2.compressed(0, (header + raw.encoding.encode() + compress(raw.data.tobytes()))[:cut], "zstd")

    depth = ros2.image(0, MILLIMETRES, "16UC1", padding=2, big_endian=True)
    np.testing.assert_array_equal(decode_depth(packed(depth)), MILLIMETRES)
    np.testing.assert_array_equal(decode_colour(packed(ros2.image(0, RGB[..., ::-1], "bgr8"))), RGB)
    for cut in (5, 40):
        with pytest.raises(BadImageError):
            decode_depth(packed(depth, cut))
