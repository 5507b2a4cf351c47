"""Every rule. Where two match one node, the earlier one's fix comes first."""

from edgelint_passes.rule import Rule
from edgelint_passes.rules.casts.cast_chain import CastChain
from edgelint_passes.rules.casts.int64_cast import Int64Cast
from edgelint_passes.rules.casts.lossy_cast_chain import LossyCastChain
from edgelint_passes.rules.casts.noop_cast import NoopCast
from edgelint_passes.rules.copies.leftover_assert import LeftoverAssert
from edgelint_passes.rules.copies.noop_alias import NoopAlias
from edgelint_passes.rules.copies.noop_clone import NoopClone
from edgelint_passes.rules.copies.noop_shape import NoopShape
from edgelint_passes.rules.pooling.padded_maxpool import PaddedMaxpool
from edgelint_passes.rules.pooling.unfused_pad_maxpool import UnfusedPadMaxpool
from edgelint_passes.rules.quantization.float_io import FloatIo
from edgelint_passes.rules.quantization.matmul_qdq_layout import MatmulQdqLayout

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        NoopCast(),
        CastChain(),
        LossyCastChain(),
        Int64Cast(),
        NoopClone(),
        NoopAlias(),
        NoopShape(),
        LeftoverAssert(),
        UnfusedPadMaxpool(),
        PaddedMaxpool(),
        MatmulQdqLayout(),
        FloatIo(),
    )
}
