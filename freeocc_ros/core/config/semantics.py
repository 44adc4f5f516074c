"""The vision-language model."""

from pydantic import Field

from freeocc_ros.core.config.group import Group


class SemanticsConfig(Group):
    enabled: bool = True
    """Tag the map with features. Without them it has geometry only."""
    model: str = Field(default="timm/ViT-B-16-SigLIP2", min_length=1)
    """An open_clip SigLIP or CLIP vision transformer: its name on the Hugging Face hub, or a folder with its files."""
    resolution: int = Field(default=224, ge=112, le=768)
    """Views and zoomed parts of views are encoded at this many pixels a side. Time grows with its square."""
    namer: str = ""
    """A vision-language model whose words extend the inventory, such as HuggingFaceTB/SmolVLM-256M-Instruct."""
