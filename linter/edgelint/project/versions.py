"""A model's earlier version, as plain data that can go to another process."""

from typing import NamedTuple

from edgelint.config.settings import Settings
from edgelint.project.history import Blob


class Earlier(NamedTuple):
    path: str  # in the repository
    blob: Blob | None  # None for a link that leads out of the repository
    data: list[Blob]  # the .ptd files beside it
    is_the_same: bool
    is_renamed: bool
    settings: Settings | None  # None where the configuration excluded it
