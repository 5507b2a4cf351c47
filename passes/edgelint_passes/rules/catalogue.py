"""Every rule. Each is imported when it is first asked for."""

import importlib
from collections.abc import Iterator, Mapping
from functools import cache

from edgelint_passes.rules.rule import Rule

# Where two match one node, the earlier one's fix comes first.
_MODULES = (
    "casts.noop_cast",
    "casts.cast_chain",
    "casts.lossy_cast_chain",
    "casts.int64_cast",
    "copies.noop_clone",
    "copies.noop_alias",
    "copies.noop_shape",
    "copies.leftover_assert",
    "pooling.unfused_pad_maxpool",
    "pooling.padded_maxpool",
    "quantization.matmul_qdq_layout",
    "quantization.float_io",
    "quantization.quantizer_mismatch",
    "quantization.uncalibrated_quantization",
    "quantization.shared_scale",
    "quantization.mask_sets_scale",
    "quantization.one_weight_scale",
    "quantization.sample_out_of_range",
    "quantization.moved_scale",
    "quantization.noisy_output",
    "speed.kv_cache",
    "speed.repeated_heads",
    "speed.softmax_guard",
    "speed.handwritten_gelu",
    "speed.slow_operator",
    "speed.missing_keepdim",
    "quantization.unfused_activation",
    "speed.view_chain",
    "speed.permute_chain",
    "speed.qdq_round_trip",
    "speed.identity_arithmetic",
    "speed.scalar_multiply",
    "speed.inner_unsqueeze",
    "speed.repeated_computation",
    "quantization.quantizer_failure",
    "speed.cpu_fallback",
    "speed.constant_computation",
    "lowered.not_delegated",
    "lowered.delegate_io_mismatch",
    "lowered.missing_quant_params",
    "lowered.missing_llm_metadata",
    "lowered.over_budget",
    "deploy.training_mode",
    "deploy.unbounded_dynamic_dim",
    "deploy.lost_buffer_state",
    "deploy.unshared_state",
    "deploy.changed_signature",
    "deploy.inline_constants",
    "deploy.old_runtime",
    "deploy.missing_backend",
    "deploy.overwritten_branch",
    "deploy.missing_kernel",
    "deploy.refused_arguments",
    "deploy.unsupported_layout",
    "deploy.unsupported_dynamic_size",
    "deploy.backend_failure",
    "deploy.lowering_failure",
    "deploy.unloadable_edge_archive",
    "deploy.repacked_archive",
    "deploy.unsupported_maxpool",
    "deploy.float_island",
    "lowered.delegate_split",
    "size.duplicate_weight",
    "size.float_weights",
    "size.unused_weight",
    "size.large_arena",
    "size.non_finite_weight",
    "size.external_weights",
)
OPT_IN = ("non-finite-weight",)  # they run only when they are selected by name
FAMILY_OF = {
    name.replace("_", "-"): family for family, name in (path.split(".") for path in _MODULES)
}


@cache
def _rule_named(name: str) -> Rule:
    module = importlib.import_module(f"{__package__}.{FAMILY_OF[name]}.{name.replace('-', '_')}")
    rule: Rule = getattr(module, name.title().replace("-", ""))()
    return rule


class _Rules(Mapping[str, Rule]):
    def __getitem__(self, name: str) -> Rule:
        return _rule_named(name)

    def __contains__(self, name: object) -> bool:
        return name in FAMILY_OF

    def __iter__(self) -> Iterator[str]:
        return iter(FAMILY_OF)

    def __len__(self) -> int:
        return len(FAMILY_OF)


RULES = _Rules()
