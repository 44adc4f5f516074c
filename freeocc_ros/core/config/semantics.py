"""The vision-language model."""

from pydantic import Field

from freeocc_ros.core.config.group import Group


class SemanticsConfig(Group):
    enabled: bool = True
    """Tag the map with features. Without them it has geometry only."""
    model: str = Field("timm/ViT-B-16-SigLIP2", min_length=1)
    """An open_clip SigLIP or CLIP vision transformer: its name on the Hugging Face hub, or a folder with its files."""
    resolution: int = Field(336, ge=112, le=1024)
    """Views are scaled to the area of a square of this many pixels a side. The encoder's time grows with that area."""
