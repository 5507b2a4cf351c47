from collections.abc import Iterator

from edgelint_passes.analysis.caches import cache_writes, takes_tokens
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note

_REQUIRED, _FOR_PREFILL = "get_max_seq_len", "enable_dynamic_shape"
_READ = (_REQUIRED, "get_max_context_len", "get_eos_ids", "use_kv_cache", _FOR_PREFILL)
_RUN = ("forward", "text_decoder", "decode")


class MissingLlmMetadata(Rule):
    """A decoder's .pte without the constant methods that ExecuTorch's LLM runner reads.

    That runner is behind `LlmModule` on Android, and `TextRunner` on iOS. From 1.0 on it refuses a
    file without `get_max_seq_len`. Without `enable_dynamic_shape` it feeds a prompt one token at a
    time. An app with a loop of its own needs none of them.
    """

    name = "missing-llm-metadata"
    usual = Variant(note("ExecuTorch's LLM runner refuses the file"), f"It lacks `{_REQUIRED}`")
    slow = Variant(
        note("ExecuTorch's LLM runner feeds a prompt one token at a time"),
        f"It lacks `{_FOR_PREFILL}`",
    )
    impact = Impact.OTHER
    advice = (
        f'pass them to to_edge_transform_and_lower, as in constant_methods={{"{_REQUIRED}": 1024}}'
    )

    def check_program(self, graph: Context) -> Iterator[Match]:
        method = graph.program
        if not (method.pte and method.name in _RUN and takes_tokens(method)):
            return
        present = {program.name for program in graph.model.programs}
        takes_prompts = not next(filter(None, method.user_inputs)).type.is_static
        is_slow = takes_prompts and _FOR_PREFILL not in present
        if (_REQUIRED not in present or is_slow) and cache_writes(graph.ir):
            lacking = ", ".join(name for name in _READ if name not in present)
            message = f"{method.name} is a decoder, and the file lacks the methods {lacking}"
            yield self.match(None, message, variant=self.slow if _REQUIRED in present else None)
