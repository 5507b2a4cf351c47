from collections.abc import Iterator

from edgelint_passes.analysis import weights
from edgelint_passes.ir import Op, Value
from edgelint_passes.phrases import in_bytes
from edgelint_passes.rules.rule import Context, Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import note

_LEAST_BYTES, _LEAST_SHARE = 2**20, 0.2
_FOR_TABLES = (
    "before you export, call EmbeddingQuantHandler(model, bitwidth=8).quantized_model(), from "
    "executorch.examples.models.llama.source_transformation.quantize, and link the quantized "
    "kernels"
)


class FloatWeights(Rule):
    """Float weights that are a fifth or more of a quantized model, and at least 1 MiB.

    `XNNPACKQuantizer` leaves every embedding in floats, and that is most of a small text model.
    """

    name = "float-weights"
    usual = Variant(note("the file is that much larger than it has to be"))
    impact = Impact.OTHER
    advice = (
        "let the quantizer reach those layers, as with "
        "quantizer.set_global(get_symmetric_quantization_config(is_per_channel=True))"
    )

    def check_program(self, graph: Context) -> Iterator[Match]:
        program = graph.program
        packed = [value for value in program.delegate_weights if value.shape[1:]]
        if not (graph.is_quantized or any(not value.dtype.is_float for value in packed)):
            return
        used = {program.weights.storage_of(v) or v: v for v in program.state if v.users}.values()
        floats = [value for value in used if value.dtype.is_float and value.shape[1:]]
        tables = [value for value in floats if _is_read_by(value, Op.EMBEDDING)]
        layers = [v for v in floats if v not in tables and _is_read_by(v, *weights.HEAVY)]
        layers += [value for value in packed if value.dtype.is_float]
        pte = graph.model.total_bytes if program.pte else graph.forecast.file_bytes
        total = pte or sum(value.type.nbytes for value in used)
        for kind, group in (("embeddings", tables), ("layers", layers)):
            size = sum(value.type.nbytes for value in group)
            if size >= max(_LEAST_BYTES, _LEAST_SHARE * total):
                largest = max(group, key=lambda value: value.type.nbytes)
                saved = sum(v.type.nbytes - v.type.nbytes * 8 // v.dtype.bits for v in group)
                message = (
                    f"{in_bytes(size)} of {in_bytes(total)} are {kind} in floats, most of all "
                    f"{largest.state_name or largest.type}; in 8 bits the model would have about "
                    f"{in_bytes(total - saved)}"
                )
                advice = _FOR_TABLES if group is tables else None
                yield self.match(largest.readers[:1], message, advice=advice, topic=kind)


def _is_read_by(value: Value, *operators: Op) -> bool:
    users = (user for user in value.users if user.op in operators)
    return any("torchao" not in user.operator.full_name for user in users)
