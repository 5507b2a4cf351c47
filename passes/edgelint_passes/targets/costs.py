"""The graph patterns whose cost differs between targets, and shared descriptions of costs."""

from enum import Enum, IntEnum
from typing import NamedTuple


class Severity(IntEnum):
    NOTE = 1
    WARNING = 2
    ERROR = 3

    @property
    def label(self) -> str:
        return self.name.lower()


class Cost(NamedTuple):
    severity: Severity
    sentence: str
    releases: str | None = None  # of ExecuTorch, where narrower than the target's own evidence
    is_assumed: bool = False  # neither measured nor read from the backend's source


def note(sentence: str, releases: str | None = None) -> Cost:
    return Cost(Severity.NOTE, sentence, releases)


def warning(sentence: str, releases: str | None = None) -> Cost:
    return Cost(Severity.WARNING, sentence, releases)


def error(sentence: str, releases: str | None = None) -> Cost:
    return Cost(Severity.ERROR, sentence, releases)


def assumed(cost: Cost) -> Cost:
    return cost._replace(is_assumed=True)


UNKNOWN = note("its cost is unknown")
FREE = note("lowering removes it")
ABSORBED = note("the delegate absorbs it")
COPIES = warning("each one is a kernel that copies the tensor")
KERNEL = warning("each one is a kernel")
SPLITS = warning("each one runs on the CPU and splits the delegate")
KEPT = warning("each one stays in the delegate as an operator")
CONVERTED = note("the caller's buffer is float, and is converted on every call")
GUARDED = warning("it is six kernels over tensors as large as the scores")
NARROWED = warning("the backend narrows it to 32 bits without a check, or leaves it to the CPU")
NOT_INTEGER = warning("the product and its neighbours are not delegated as integer operators")


class Pattern(Enum):
    """Something in a graph that backends treat differently. A target states its cost, or not."""

    IDLE_CAST = "a cast to the same dtype"
    CAST_CHAIN = "two casts in a row"
    LOSSY_CAST_CHAIN = "two casts that round or wrap"
    INT64 = "int64 arithmetic"
    FLOAT_COPY = "a clone of floats"
    INTEGER_COPY = "a clone of integers or booleans"
    ALIAS = "an alias or a detach"
    IDLE_EXPAND = "an expand to the same shape"
    IDLE_REPEAT = "a repeat to the same shape"
    PERMUTE = "one more permute"
    INNER_UNSQUEEZE = "a squeeze, or an unsqueeze of any dimension but the last"
    FLOAT_ARITHMETIC = "one more elementwise operator on float tensors"
    SCALAR_ARITHMETIC = "one more elementwise operator on integers, or with a scalar"
    SCALAR_MULTIPLY = "mul.Scalar where mul.Tensor would do"
    REPEATED_OPERATOR = "the same operator on the same arguments, twice"
    SOFTMAX_GUARD = "the check for masked rows in decomposed attention"
    PAD_BEFORE_MAXPOOL = "a pad before a max-pool"
    PADDED_MAXPOOL = "a max-pool that pads by itself"
    REFUSED_MAXPOOL = "a max-pool that the partitioner refuses"
    REQUANTIZING = "a dequantize and then a quantize"
    VIEWS_AROUND_MATMUL = "views between a product and its quantize and dequantize nodes"
    FLOAT_IO = "float inputs or outputs of a quantized model"
    FLOAT_OPERATOR = "a float operator amid quantized ones"
    CPU_FAILURE = "an operator that fails if it is left on the CPU"
