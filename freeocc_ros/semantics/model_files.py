"""Finding a model's files. Once they are on this machine, nothing here touches the network."""

import json
import logging
from pathlib import Path
from typing import Any

from freeocc_ros.core.errors import UserError

logger = logging.getLogger(__name__)

CONFIG = "open_clip_config.json"
WEIGHTS = "open_clip_model.safetensors"
TOKENIZER = "tokenizer.json"
_FILES = (CONFIG, WEIGHTS, TOKENIZER)


def download(model: str) -> Path:
    """The folder that holds the model, which is fetched from the hub unless it is a folder or already cached."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        folder = _from_hub(model)
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise UserError(f"The model {model} lacks {', '.join(missing)}. Set semantics.model to an open_clip model.")
    return folder


def read_config(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """open_clip's description of the model, and of how its images are prepared."""
    try:
        config = json.loads((folder / CONFIG).read_text(encoding="utf-8"))
        return config["model_cfg"], config["preprocess_cfg"]
    except (ValueError, LookupError, TypeError) as error:
        raise damaged(folder, error) from error


def damaged(folder: Path, error: Exception) -> UserError:
    cause = str(error).partition("\n")[0]
    return UserError(
        f"The model in {folder} is damaged or of an unsupported kind ({cause}).\n"
        "Fetch it again, or set semantics.model to an open_clip SigLIP or CLIP vision transformer."
    )


def _from_hub(model: str) -> Path:
    import huggingface_hub

    try:
        paths: list[Any] = [huggingface_hub.try_to_load_from_cache(model, name) for name in _FILES]
        if not all(isinstance(path, str) for path in paths):
            logger.warning("Downloading the model %s; this happens once.", model)
            paths = [huggingface_hub.hf_hub_download(model, name) for name in _FILES]
        return Path(paths[0]).parent
    except Exception as error:  # the hub client's errors share no base class
        raise UserError(
            f"The model {model} is not a folder and could not be downloaded ({type(error).__name__}).\n"
            "Run `freeocc download` where there is a network, or set semantics.model to a folder that holds it."
        ) from error
