"""Line segments as a setting. A ROS parameter cannot be a list of lists, so they are kept as text."""

from typing import Annotated

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

_Metres = Annotated[float, Field(ge=-1e4, le=1e4)]
_SEGMENTS: TypeAdapter[list[tuple[float, float, float, float]]] = TypeAdapter(
    Annotated[list[tuple[_Metres, _Metres, _Metres, _Metres]], Field(max_length=1000)]
)


def parse_segments(text: str) -> list[tuple[float, float, float, float]]:
    try:
        return _SEGMENTS.validate_json(text or "[]")
    except ValidationError:
        raise ValueError("give up to 1000 lines as [[x, y, x, y], ...], in metres and within 10 km") from None


def _checked(value: object) -> str:
    parse_segments(text := str(value).strip())
    return text


Segments = Annotated[str, BeforeValidator(_checked)]
