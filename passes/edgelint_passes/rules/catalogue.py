"""Every rule. Where two match one node, the earlier one's fix comes first."""

from edgelint_passes.rules.casts.cast_chain import CastChain
from edgelint_passes.rules.casts.int64_cast import Int64Cast
from edgelint_passes.rules.casts.lossy_cast_chain import LossyCastChain
from edgelint_passes.rules.casts.noop_cast import NoopCast
from edgelint_passes.rules.copies.leftover_assert import LeftoverAssert
from edgelint_passes.rules.copies.noop_alias import NoopAlias
from edgelint_passes.rules.copies.noop_clone import NoopClone
from edgelint_passes.rules.copies.noop_shape import NoopShape
from edgelint_passes.rules.deploy.backend_failure import BackendFailure
from edgelint_passes.rules.deploy.float_island import FloatIsland
from edgelint_passes.rules.deploy.lost_buffer_state import LostBufferState
from edgelint_passes.rules.deploy.lowering_failure import LoweringFailure
from edgelint_passes.rules.deploy.missing_kernel import MissingKernel
from edgelint_passes.rules.deploy.refused_arguments import RefusedArguments
from edgelint_passes.rules.deploy.repacked_archive import RepackedArchive
from edgelint_passes.rules.deploy.training_mode import TrainingMode
from edgelint_passes.rules.deploy.unbounded_dynamic_dim import UnboundedDynamicDim
from edgelint_passes.rules.deploy.unloadable_edge_archive import UnloadableEdgeArchive
from edgelint_passes.rules.deploy.unshared_state import UnsharedState
from edgelint_passes.rules.deploy.unsupported_dynamic_size import UnsupportedDynamicSize
from edgelint_passes.rules.deploy.unsupported_layout import UnsupportedLayout
from edgelint_passes.rules.deploy.unsupported_maxpool import UnsupportedMaxpool
from edgelint_passes.rules.lowered.delegate_io_mismatch import DelegateIoMismatch
from edgelint_passes.rules.lowered.delegate_split import DelegateSplit
from edgelint_passes.rules.lowered.missing_quant_params import MissingQuantParams
from edgelint_passes.rules.lowered.not_delegated import NotDelegated
from edgelint_passes.rules.lowered.over_budget import OverBudget
from edgelint_passes.rules.pooling.padded_maxpool import PaddedMaxpool
from edgelint_passes.rules.pooling.unfused_pad_maxpool import UnfusedPadMaxpool
from edgelint_passes.rules.quantization.float_io import FloatIo
from edgelint_passes.rules.quantization.matmul_qdq_layout import MatmulQdqLayout
from edgelint_passes.rules.quantization.quantizer_mismatch import QuantizerMismatch
from edgelint_passes.rules.quantization.uncalibrated_quantization import UncalibratedQuantization
from edgelint_passes.rules.rule import Rule
from edgelint_passes.rules.size.duplicate_weight import DuplicateWeight
from edgelint_passes.rules.size.external_weights import ExternalWeights
from edgelint_passes.rules.size.large_arena import LargeArena
from edgelint_passes.rules.size.non_finite_weight import NonFiniteWeight
from edgelint_passes.rules.size.unused_weight import UnusedWeight
from edgelint_passes.rules.speed.constant_computation import ConstantComputation
from edgelint_passes.rules.speed.cpu_fallback import CpuFallback
from edgelint_passes.rules.speed.handwritten_gelu import HandwrittenGelu
from edgelint_passes.rules.speed.identity_arithmetic import IdentityArithmetic
from edgelint_passes.rules.speed.inner_unsqueeze import InnerUnsqueeze
from edgelint_passes.rules.speed.permute_chain import PermuteChain
from edgelint_passes.rules.speed.qdq_round_trip import QdqRoundTrip
from edgelint_passes.rules.speed.repeated_computation import RepeatedComputation
from edgelint_passes.rules.speed.repeated_heads import RepeatedHeads
from edgelint_passes.rules.speed.scalar_multiply import ScalarMultiply
from edgelint_passes.rules.speed.slow_operator import SlowOperator
from edgelint_passes.rules.speed.softmax_guard import SoftmaxGuard
from edgelint_passes.rules.speed.view_chain import ViewChain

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
        QuantizerMismatch(),
        UncalibratedQuantization(),
        RepeatedHeads(),
        SoftmaxGuard(),
        HandwrittenGelu(),
        SlowOperator(),
        ViewChain(),
        PermuteChain(),
        QdqRoundTrip(),
        IdentityArithmetic(),
        ScalarMultiply(),
        InnerUnsqueeze(),
        RepeatedComputation(),
        CpuFallback(),
        ConstantComputation(),
        DelegateSplit(),
        NotDelegated(),
        DelegateIoMismatch(),
        MissingQuantParams(),
        OverBudget(),
        TrainingMode(),
        UnboundedDynamicDim(),
        LostBufferState(),
        UnsharedState(),
        MissingKernel(),
        RefusedArguments(),
        UnsupportedLayout(),
        UnsupportedDynamicSize(),
        BackendFailure(),
        LoweringFailure(),
        UnloadableEdgeArchive(),
        RepackedArchive(),
        UnsupportedMaxpool(),
        FloatIsland(),
        DuplicateWeight(),
        UnusedWeight(),
        LargeArena(),
        NonFiniteWeight(),
        ExternalWeights(),
    )
}
