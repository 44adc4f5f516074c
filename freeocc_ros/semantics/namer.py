"""A generative vision-language model that says what a view shows. Its words are only ever candidate names."""

import re

import torch

from freeocc_ros.core.arrays import Array
from freeocc_ros.core.errors import UserError

_QUESTION = "List the objects in this image, separated by commas."
_MOST_TOKENS = 40
_NAME = re.compile(r"(?:(?:an?|the) )?([a-z]{2,20}(?: [a-z]{2,20}){0,2})")


class Namer:
    def __init__(self, model: str, device: str) -> None:
        try:
            from transformers import AutoModelForImageTextToText, AutoProcessor
        except ImportError as error:
            raise UserError(
                "The namer needs transformers. Install freeocc_ros[vlm], or empty semantics.namer."
            ) from error
        try:
            self._processor = AutoProcessor.from_pretrained(model, do_image_splitting=False, trust_remote_code=False)
            self._model = AutoModelForImageTextToText.from_pretrained(
                model, dtype=torch.float16 if device == "cuda" else torch.float32, trust_remote_code=False
            ).to(device)
        except (OSError, ValueError) as error:
            raise UserError(
                f"The namer {model} could not be loaded ({type(error).__name__}).\n"
                "Set semantics.namer to a vision-language model on the hub or in a folder, or empty it."
            ) from error

    def name(self, colour: Array) -> list[str]:
        """Names of things in an (H, W, 3) RGB image."""
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _QUESTION}]}]
        prompt = self._processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = self._processor(text=prompt, images=[colour], return_tensors="pt").to(
            self._model.device, self._model.dtype
        )
        tokens = self._model.generate(**inputs, max_new_tokens=_MOST_TOKENS, do_sample=False)
        return names_in(self._processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))


def names_in(reply: str) -> list[str]:
    """The items of a list that are one to three plain words. All else is dropped."""
    items = (_NAME.fullmatch(item.strip(" -*")) for item in re.split(r"[,.;:\n]|\band\b", reply.lower()))
    return list(dict.fromkeys(item[1] for item in items if item))
