"""Intrinsics as people keep them: a ROS calibration file, JSON, or a matrix in a text file."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from freeocc_ros.core.errors import UserError
from freeocc_ros.recordings.datasets.text_tables import read_rows, read_text
from freeocc_ros.recordings.decoding.lens import HOW_TO_CALIBRATE, MAX_FILE_BYTES, Lens, make_lens, read_lens

_NAMES = re.compile(r"(.*intrinsic.*|k|cam(era)?([_-]?(k|matrix|info|params))?|calib(ration)?)\.(txt|json)", re.I)
_MATRIX_KEYS = ("intrinsic_matrix", "camera_matrix", "intrinsics", "K", "cam_K")
_SHAPES = {9: (3, 3), 12: (3, 4), 16: (4, 4)}


def find_intrinsics(folder: Path) -> tuple[Path, Path] | None:
    """The files for colour and for depth, which may be one."""
    files = [file for pattern in ("*", "intrinsic*/*") for file in sorted(folder.glob(pattern))]
    files = [file for file in files if _NAMES.fullmatch(file.name)]
    files = [file for file in (folder / "camera_info.yaml",) if file.exists()] or files
    files = files or list(folder.resolve().parent.glob("camera-intrinsics.txt"))  # 3DMatch's, for all its sequences
    depth = [file for file in files if "depth" in file.name.lower()]
    colour = [file for file in files if file not in depth]
    return ((colour or depth)[0], (depth or colour)[0]) if files else None


def read_intrinsics(path: Path) -> Lens:
    try:
        if path.suffix.lower() == ".json":
            return _from_json(path, _load_json(path))
        if path.suffix.lower() == ".txt" and ":" not in read_text(path).partition("#")[0]:
            return _from_numbers(path, [number for _, row in read_rows(path, "a row of numbers") for number in row])
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"Cannot read the intrinsics in {path}: {error!s:.100}. {HOW_TO_CALIBRATE}") from error
    return read_lens(path)


def read_depth_unit(path: Path) -> float:
    """Metres per unit, or 0 if the file does not say. Some mean the inverse by `depth_scale`, as Open3D does."""
    scale = _load_json(path).get("depth_scale") if path.suffix.lower() == ".json" else None
    try:
        if scale is not None and not 1e-6 < (scale := float(scale)) < 1e6:
            raise ValueError
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(
            f"{path} has {scale!r:.40} as its depth_scale. Give the units a metre, such as 1000."
        ) from error
    return 0.0 if scale in (None, 1) else float(min(scale, 1.0 / scale))


def _load_json(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = json.loads(text[:MAX_FILE_BYTES])
    except (ValueError, RecursionError) as error:
        raise UserError(f"Cannot read the JSON in {path}: {error}. {HOW_TO_CALIBRATE}") from error
    if not isinstance(content, dict):
        return {"K": content}
    return content | content["camera"] if isinstance(content.get("camera"), dict) else content


def _from_json(path: Path, content: dict[str, Any]) -> Lens:
    width, height = (int(content.get(side, content.get(side[0], 0))) for side in ("width", "height"))
    if "fx" in content:
        numbers = [content["fx"], content["fy"], *(content.get(f"c{axis}", content.get(f"pp{axis}")) for axis in "xy")]
    elif keys := [key for key in _MATRIX_KEYS if key in content]:
        numbers = content[keys[0]]
    else:
        raise ValueError("it has neither intrinsic_matrix nor fx, fy, cx and cy")
    distortion = next(
        (content[key] for key in ("coeffs", "dist_coeffs", "distortion_coefficients") if key in content), ()
    )
    return _from_numbers(path, numbers, width, height, distortion)


def _from_numbers(path: Path, numbers: Any, width: int = 0, height: int = 0, distortion: Any = ()) -> Lens:
    """A matrix by rows or by columns, or fx, fy, cx and cy."""
    values = np.array(numbers, np.float64).ravel()
    if len(values) == 4:
        matrix = np.array([[values[0], 0.0, values[2]], [0.0, values[1], values[3]], [0.0, 0.0, 1.0]])
    elif len(values) in _SHAPES:
        matrix = values.reshape(_SHAPES[len(values)])[:3, :3]
    else:
        raise ValueError(f"it has {len(values)} numbers, and a 3x3 matrix has 9")
    return make_lens(str(path), width, height, matrix if matrix[:2, 2].any() else matrix.T, distortion)
