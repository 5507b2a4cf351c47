from edgelint_passes.forecast.forecast import Problem
from edgelint_passes.ir import Op
from edgelint_passes.lowering.outcomes import Cause
from edgelint_passes.rules.failures import ForecastRule
from edgelint_passes.rules.rule import Context

_INSTEAD = {
    "aten::sort": "use topk, with k as large as the dimension",
    "aten::cumprod": "for positive numbers, write x.log().cumsum(dim).exp()",
    "aten::__rshift__": 'write x >> n as torch.div(x, 2**n, rounding_mode="floor")',
    "aten::__lshift__": "write x << n as x * 2**n",
    "aten::_upsample_bicubic2d_aa": "pass antialias=False",
    "aten::_fft_c2c": "use torch.fft.rfft, and read its result with torch.view_as_real",
}
_QUANTIZED = "only a delegate runs this quantization: lower it to a backend that takes it"


class MissingKernel(ForecastRule):
    """An operator that the target does not delegate, and that the runtime cannot run.

    One that is outside core ATen, or has no out variant, stops lowering. One that only lacks a
    kernel lowers, and then the method fails to load. An ATen operator is judged by those that it
    decomposes into.

    The fix writes sorts, shifts, `cumprod`, `var_mean`, `bucketize`, `masked_select`, antialiased
    resizing and torchao's quantization with operators that have kernels. A Fourier transform of up
    to 1,024 points becomes a product with a stored matrix.

    It depends on the settings `runtime`, `executorch` and `kernel-libraries`. Name the kernels that
    you link yourself in the configuration, unless `runtime` names a binary that has them:

        custom-kernels = ["my_ops::*", "aten::cumprod"]
    """

    name = "missing-kernel"
    cause = Cause.KERNEL
    advice = (
        "move that line out of forward() and into the app, or link a kernel and list it in "
        "custom-kernels"
    )

    def has_its_own_rule(self, problem: Problem, graph: Context) -> bool:
        return problem.node.op is Op.BATCH_NORM and bool(problem.node.args.get("training"))

    def advice_for(self, problem: Problem, graph: Context) -> str | None:
        name, node = problem.failure.operator, problem.node
        if graph.program.is_lowered and name not in _INSTEAD:
            return f"link a kernel for {name} into the app, and list it in custom-kernels"
        if "bernoulli" in name:  # as in stochastic depth
            return "call model.eval() before you export, if this is only meant for training"
        if node.op in (Op.QUANTIZE, Op.DEQUANTIZE, Op.CHOOSE_QPARAMS_AFFINE):
            return _QUANTIZED
        if name in _INSTEAD or "portable" not in node.operator.flags:
            return _INSTEAD.get(name)
        listed = f"_core_aten_ops_exception_list=[torch.ops.{node.operator.full_name}]"
        config = f"EdgeCompileConfig({listed})"
        return f"it has a kernel: lower with {config}, and list it in custom-kernels"
