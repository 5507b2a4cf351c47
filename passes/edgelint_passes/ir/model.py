"""A model: its programs, and what is known of them beyond their graphs."""

from collections.abc import Hashable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

from edgelint_passes.ir.dtypes import DType
from edgelint_passes.ir.graph import Graph, Node, Value
from edgelint_passes.ir.layouts import TensorType
from edgelint_passes.ir.op import Op
from edgelint_passes.ir.pte_method import PteMethod

NOTABLE_WEIGHT_BYTES = 2**14
QUANTIZATION_GETTERS = ("scale", "zp", "quant_min", "quant_max", "dtype")  # as in `input0_zp`
TORCH_SAVE, EXIR_SAVE = "torch.export.save", "exir.save"


class Dialect(Enum):
    ATEN = "ATen"
    CORE = "core ATen"
    EDGE = "edge"


class Medium(Enum):
    """What holds the model, which decides how a finding can be fixed."""

    ARCHIVE = "archive"  # a .pt2 that `--fix` rewrites
    LIVE = "live"  # a program in memory, which the passes fix
    DERIVED = "derived"  # exported or converted for this check alone
    PTE = "pte"  # a .pte, which `--fix` rewrites within its kernels and its arenas
    RECORD = "record"  # a lowered .pt2 or an ETRecord: never rewritten


class Quantization(NamedTuple):
    """Per-tensor parameters: real = (quantized - zero_point) * scale."""

    scale: float
    zero_point: int
    quant_min: int
    quant_max: int
    dtype: DType


class Boundary(NamedTuple):
    """An input or output that a fix turned from float to integer."""

    side: str  # "input" or "output"
    position: int  # among the caller's flattened inputs or outputs
    name: str
    quantization: Quantization


class Port(NamedTuple):
    """What a delegate expects of one of its inputs or outputs. None is unknown."""

    dtype: DType | None
    numel: int | None
    is_nhwc: bool = False  # its memory is NHWC, and the delegate's graph shows it as NCHW


class DuplicateWeights(NamedTuple):
    """Weights with the same bytes, each stored on its own."""

    names: list[str]
    nbytes: int  # of one
    movable: Sequence[Value] = ()  # in a .pte, those that could share one copy


class External(NamedTuple):
    """What a .pte needs from .ptd files, and what those beside it hold."""

    keys: frozenset[str]
    files: list[str]
    file_bytes: int
    faults: list[str]


class Delegate(NamedTuple):
    """The first argument of a delegate call. The ports are None where its blob is opaque."""

    backend: str
    inputs: Sequence[Port] | None = None
    outputs: Sequence[Port] | None = None
    graph: Graph | None = None
    scratch_bytes: int | None = None  # memory that it needs outside the arena, if its blob says
    persistent_bytes: int = 0  # the same, for the state that it keeps between calls
    format_parts: Sequence[tuple[str, str]] = ()  # as those of a `PteMethod`

    def __repr__(self) -> str:
        return self.backend


class Weights:
    """The contents of a program's state, for the few questions that need them."""

    def elements(self, value: Value) -> Sequence[float] | None:
        """The elements of a small contiguous tensor, or None if they cannot be had."""
        return None

    def sample_of(self, value: Value, inputs: Sequence[Value | None]) -> Sequence[float] | None:
        """A few thousand elements of the stored sample for one of the float32 inputs."""
        return None

    def is_all_zero(self, value: Value) -> bool | None:
        return None

    def chunks(self, value: Value) -> Iterator[bytes]:
        """All of a dense tensor's bytes, in pieces of whole elements, if they can be had."""
        return iter(())

    def storage_of(self, value: Value) -> Hashable:
        """A key that is equal for tensors that may share memory, or None if that is unknown."""
        return None

    def can_read(self, value: Value) -> bool:
        """Whether a constant that a fix adds may depend on this stored tensor."""
        return False

    def can_reshape(self, value: Value) -> bool:
        """Whether a fix may give this stored tensor another shape."""
        return False

    def can_compute(self, node: Node) -> bool:
        """Whether a constant that a fix adds may depend on this node."""
        return False


class Program:
    """One exported function, or one method of a .pte."""

    def __init__(self, name: str, graph: Graph, dialect: Dialect, raw: Any = None) -> None:
        self.name = name
        self.graph = graph
        self.dialect = dialect
        self.raw = raw
        self.weights = Weights()
        self.user_inputs: list[Value | None] = []  # None stands for a literal
        self.user_outputs: list[int] = []  # places in `graph.outputs`; the rest are mutations
        self.literal_inputs: dict[int, str] = {}  # by position
        self.delegate_weights: list[Value] = []  # those that a .pte's blobs describe
        self.pte: PteMethod | None = None  # for a method of a .pte
        self.is_lowered = False
        self.is_for_training = False  # it returns gradients, as from `_export_forward_backward`
        self.arena_bytes: int | None = None
        self.recorded_scales: set[tuple[str, int]] = set()  # side and position
        self.new_boundaries: list[Boundary] = []
        self.reshaped: dict[str, TensorType] = {}  # the buffers that a fix gave another shape
        self.old_layouts: list[TensorType] = []  # of the inputs that a fix made contiguous

    @property
    def is_edited(self) -> bool:
        return any(graph.is_edited for graph in self.graph.with_subgraphs())

    @property
    def is_getter(self) -> bool:
        """Whether it only returns constants, as the methods that describe a .pte do."""
        return not self.user_inputs and next(iter(self.graph), None) is None

    @property
    def nodes(self) -> list[Node]:
        return [node for graph in self.graph.with_subgraphs() for node in graph]

    @property
    def delegate_calls(self) -> list[Node]:
        return [node for node in self.nodes if node.op is Op.DELEGATE]

    @property
    def state(self) -> list[Value]:
        return [value for value in self.graph.inputs if value.is_stored]

    def boundary(self) -> list[tuple[str, int, Value]]:
        """Side, position and value of each tensor that the caller passes or receives."""
        outputs = [self.graph.outputs[place] for place in self.user_outputs]
        return [
            (side, position, value)
            for side, values in (("input", self.user_inputs), ("output", outputs))
            for position, value in enumerate(values)
            if isinstance(value, Value) and value.is_tensor
        ]


class Model:
    """Everything in one file."""

    def __init__(self, programs: list[Program], medium: Medium, container: str) -> None:
        self.programs = programs
        self.medium = medium
        self.container = container  # what wrote it, such as "exir.save"
        self.file_bytes: int | None = None
        self.weight_bytes: int | None = None
        self.weights_checksum: int | None = None
        self.stray_members: list[str] = []  # archive members that make torch.export.load fail
        self.duplicate_weights: list[DuplicateWeights] = []
        self.external: External | None = None
        self.can_share_arenas = True  # no method of a .pte would overwrite another's state
        self.delegate_bytes = 0  # what delegates keep, which includes their own weights

    @property
    def is_lowered(self) -> bool:
        return any(program.is_lowered for program in self.programs)

    @property
    def total_bytes(self) -> int | None:
        """The size of the file plus that of the .ptd files that it needs."""
        external_bytes = self.external.file_bytes if self.external else 0
        return self.file_bytes and self.file_bytes + external_bytes
