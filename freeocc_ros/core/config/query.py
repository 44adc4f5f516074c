"""Answers."""

from pydantic import Field

from freeocc_ros.core.config.group import Group


class QueryConfig(Group):
    max_matches: int = Field(default=10, ge=1, le=1000)
    """The most matches in one answer."""
