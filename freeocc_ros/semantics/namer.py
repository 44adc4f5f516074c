"""A generative vision-language model that says what a view shows. Its words are only ever candidate names."""

import re
from typing import Any

import torch

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError

_QUESTION = "List the objects in this image, separated by commas."
_OPENING = " Objects:"  # a small model writes an essay unless its reply is begun for it
_MOST_TOKENS = 32
_NAME = re.compile(r"(?:(?:an?|the|two|three) )?([a-z]{2,20}(?: [a-z]{2,20}){0,2})")
_PROSE = {"the", "is", "are", "on", "in", "it", "with", "there", "several", "image", "objects"}


class Namer:
    def __init__(self, model: str, device: str) -> None:
        try:
            try:
                self._processor, network = _load(model, offline=True)
            except OSError:
                self._processor, network = _load(model, offline=False)
        except ImportError as error:
            raise UserError(
                "The namer needs transformers. Install freeocc_ros[vlm], or empty semantics.namer."
            ) from error
        except (OSError, ValueError) as error:
            raise UserError(
                f"The namer {model} could not be loaded ({type(error).__name__}).\n"
                "Set semantics.namer to a vision-language model on the hub or in a folder, or empty it."
            ) from error
        self._network = network.to(device, torch.float16 if device == "cuda" else torch.float32)

    def name(self, colour: Array) -> list[str]:
        """Names of things in an (H, W, 3) RGB image."""
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _QUESTION}]}]
        prompt = self._processor.apply_chat_template(chat, add_generation_prompt=True) + _OPENING
        inputs = self._processor(text=prompt, images=[colour], return_tensors="pt")
        inputs = inputs.to(self._network.device, self._network.dtype)
        tokens = self._network.generate(**inputs, max_new_tokens=_MOST_TOKENS, do_sample=False)
        return names_in(self._processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))


def names_in(reply: str) -> list[str]:
    """The items of a list that are one to three plain words. All else is dropped."""
    items = (_NAME.fullmatch(item.strip(" -*'\"0123456789")) for item in re.split(r"[][,.;:\n]|\band\b", reply.lower()))
    return list(dict.fromkeys(item[1] for item in items if item and _PROSE.isdisjoint(item[1].split())))


def _load(model: str, offline: bool) -> tuple[Any, Any]:
    import transformers

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    options: dict[str, Any] = {"local_files_only": offline, "trust_remote_code": False}
    network = transformers.AutoModelForImageTextToText.from_pretrained(model, use_safetensors=True, **options)
    processor = transformers.AutoProcessor.from_pretrained(model, do_image_splitting=False, **options)  # type: ignore[no-untyped-call]
    return processor, network
