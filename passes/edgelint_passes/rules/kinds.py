"""What a rule's findings cost, and what its fix does."""

from enum import Enum, auto


class Impact(Enum):
    """What a finding costs, which decides how its share of the run time changes its severity."""

    TIME = auto()  # a warning under 1% of the time becomes a note
    BOTTLENECK = auto()  # the same, and a note becomes a warning from 10%
    DELEGATION = auto()  # it also costs what its neighbours lose, so a warning stays one
    ACCURACY = auto()  # it has no share, and stays a warning where no target is named
    OTHER = auto()  # it has no share: it is about size, memory or a failure

    @property
    def is_time(self) -> bool:
        return self not in (Impact.ACCURACY, Impact.OTHER)


class FixKind(Enum):
    """Where a fix applies. All but the first also apply in a .pte, where the file allows it."""

    BEFORE_LOWERING = auto()  # it changes what the partitioner is offered
    IN_PLACE = auto()  # it also helps a model that is lowered already
    MERGE = auto()  # it does the same work with fewer kernels
    BYPASS = auto()  # it removes a node that changes nothing, which may close a delegate split

    @property
    def removes_kernels(self) -> bool:
        return self in (FixKind.MERGE, FixKind.BYPASS)
