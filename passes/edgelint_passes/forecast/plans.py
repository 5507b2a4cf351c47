"""What lowering makes of one node: its edge operators, where each runs, and what goes wrong."""

from functools import cached_property
from typing import Any, NamedTuple

from edgelint_passes.analysis import weights
from edgelint_passes.analysis.analysed import Analysed
from edgelint_passes.analysis.quantization import is_between_conversions
from edgelint_passes.forecast import timing
from edgelint_passes.forecast.kernels import Runtime, missing_kernel
from edgelint_passes.forecast.lookup import Precedent, is_main, precedent_for
from edgelint_passes.forecast.signature import dtypes_of
from edgelint_passes.ir import operators
from edgelint_passes.ir.dtypes import FLOAT32, DType
from edgelint_passes.ir.graph import Node, Value
from edgelint_passes.ir.model import Dialect
from edgelint_passes.ir.op import MOVES, Op
from edgelint_passes.ir.operators import VENDOR_NAMESPACES, Operator
from edgelint_passes.rewrite.inference import viewed
from edgelint_passes.targets.catalogue import CPU
from edgelint_passes.targets.outcomes import NOT_CORE, NOT_EDGE, Cause, Failure, Outcome
from edgelint_passes.targets.table import Recipe, Step
from edgelint_passes.targets.target import Refusal, Target

_DROPPED = (Op.ASSERT, Op.ASSERT_METADATA, Op.DETACH, Op.JUMP, Op.LABEL, Op.MOVE)
_LOOKUPS = MOVES | {Op.EMBEDDING, Op.INDEX, Op.INDEX_SELECT, Op.GATHER}
_QUANTIZING = ("quantized_decomposed", "torchao")
_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE)
_DECOMPOSED_LAYERS = (
    "aten.convolution.default",
    "aten.addmm.default",
    "aten.mm.default",
    "aten.max_pool2d_with_indices.default",
    "aten._adaptive_avg_pool2d.default",
    "aten._softmax.default",
)
_CLONE = "dim_order_ops._clone_dim_order.default"


class Part(NamedTuple):
    operator: Operator
    is_delegated: bool
    nanoseconds: float
    result_bytes: int


class Plan:
    """Nodes with the same operator, types and literals share one."""

    def __init__(self, recipe: Recipe, parts: list[Part], precedent: Precedent | None) -> None:
        self.recipe, self.parts, self.precedent = recipe, parts, precedent
        self.failure: Failure | None = None
        self.is_unsure = False
        self.is_delegated = any(part.is_delegated for part in parts)
        self.on_cpu = [part for part in parts if not part.is_delegated]
        self.nanoseconds = sum(part.nanoseconds for part in parts)

    @cached_property
    def scratch_bytes(self) -> int:
        """What its steps need in the arena at once, beyond the node's own inputs and results."""
        steps, last_read = self.recipe.steps, {}
        for index, step in enumerate(steps):
            for source in (each for each in step.reads if each >= 0):
                if not (step.is_delegated and steps[source].is_delegated):
                    last_read[source] = index
        inner = {n: end for n, end in last_read.items() if n not in self.recipe.returns}
        live = (
            sum(self.parts[n].result_bytes for n, end in inner.items() if n <= now <= end)
            for now in range(len(steps))
        )
        return max(live, default=0)


class Planner:
    """For one partitioner, or for none."""

    def __init__(self, target: Target, runtime: Runtime, is_lowered: bool) -> None:
        self.target, self._runtime, self._is_lowered = target, runtime, is_lowered
        self._table = CPU.table if is_lowered else target.table or CPU.table
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def refusal(self, node: Node, graph: Analysed) -> Refusal | None:
        target = self.target
        if target.is_integer_only and node.op not in _CONVERSIONS and not self._is_lowered:
            is_float = any(each.dtype.is_float for each in (*node.inputs, *node.outputs))
            if is_float and node.operator.is_known and not is_between_conversions(node):
                return Refusal(f"it is not quantized, and {target.name} has only integers")
        return target.refusal(node, graph, self._runtime.release)

    def plan(self, node: Node, refusal: Refusal | None, graph: Analysed) -> Plan:
        if node.op in _CONVERSIONS and self.target.is_integer_only and not self._is_lowered:
            return self._of_a_conversion(node, graph)
        arguments = map(self._key, (*node.args.values(), *node.outputs))
        key = (node.operator, refusal is None, *arguments)
        plan = self._plans.get(key)
        if plan is None:
            make = (
                self._plan
                if self.target.states_every_condition or self._is_lowered
                else self._probed
            )
            plan = self._plans[key] = make(node, refusal is None, graph.dialect)
        return plan

    def _of_a_conversion(self, node: Node, graph: Analysed) -> Plan:
        """It is folded into the integer operators on the side of its floats, if all are such."""
        near = node.output.readers if node.op is Op.DEQUANTIZE else [node.input.producer]

        def is_integer(other: Node | None) -> bool:
            if other is None or other.op in _CONVERSIONS or self.refusal(other, graph):
                return bool(other and other.op in _CONVERSIONS)
            parts = self.plan(other, None, graph).parts
            return all(p.is_delegated or p.operator.namespace in VENDOR_NAMESPACES for p in parts)

        is_folded = all(map(is_integer, near)) and not node.output.is_output
        recipe = Recipe([], [~0]) if is_folded else _itself(node)
        key = (node.operator, is_folded, node.output.type)
        return self._plans.setdefault(key, Plan(recipe, self._parts(recipe.steps, node), None))

    def _probed(self, node: Node, is_accepted: bool, dialect: Dialect) -> Plan:
        """As the nearest probed call was lowered, or else as it decomposes on the CPU."""
        is_known = node.operator.is_known and is_accepted
        own = precedent_for(node, self._table, lambda recipe: True) if is_known else None
        is_decomposed = is_known and dialect is not Dialect.ATEN and self.target.is_integer_only
        if is_decomposed and (quantized := self._if_quantized_earlier(node, own)):
            return quantized
        if (
            own
            and (own.recipe or own.failure)
            and (dialect is not Dialect.EDGE or _is_one_step(own))
        ):
            recipe = _with_copies(node, own.recipe) if own.recipe else _itself(node)
            recipe = recipe._replace(steps=[self._placed(step, node) for step in recipe.steps])
            plan = Plan(recipe, self._parts(recipe.steps, node), own)
            # What stays on the CPU fails there as it does without a delegate.
            is_on_the_cpu = not any(map(_is_the_backends, recipe.steps))
            bare = self._bare.plan_for(node, dialect) if is_on_the_cpu else None
            later = bare and bare.failure and bare.failure.outcome is not Outcome.FAILS_TO_LOWER
            plan.failure = own.failure or (bare.failure if bare and later else None)
            plan.is_unsure = own.is_unsure_in(self._runtime.release)
            return plan
        bare = self._bare.plan_for(node, dialect)
        steps = [
            step._replace(is_delegated=is_accepted and self._takes_alone(step, node))
            for step in bare.recipe.steps
        ]
        steps = [self._placed(step, node) for step in steps] if is_accepted else steps
        plan = Plan(Recipe(steps, bare.recipe.returns), self._parts(steps, node), bare.precedent)
        if not (plan.is_delegated or self.target.has_attention):
            plan.failure = self._without_the_delegate(bare)
        plan.is_unsure = bare.is_unsure or bool(bare.failure and not plan.failure)
        return plan

    def _placed(self, step: Step, node: Node) -> Step:
        return step._replace(is_delegated=self.target.takes_step(step, node, self._runtime.release))

    def _without_the_delegate(self, bare: Plan) -> Failure | None:
        """Where nothing checks the dialect, an operator needs only a kernel."""
        reason = bare.failure.reason if bare.failure else ""
        if self.target.checks_the_dialect or not (NOT_CORE in reason or NOT_EDGE in reason):
            return bare.failure
        lacking = (missing_kernel(part.operator, self._runtime, False) for part in bare.parts)
        return next(filter(None, lacking), None)

    def _if_quantized_earlier(self, node: Node, own: Precedent | None) -> Plan | None:
        """Quantizers pass over what decomposition makes, so probing saw it only as floats."""
        is_layer = node.operator.spelling in _DECOMPOSED_LAYERS
        probed = own.recipe.steps if own and own.recipe else []
        if any(map(_is_the_backends, probed)) or (own and own.failure and not is_layer):
            return None
        alone = _itself(node)
        steps = [step._replace(is_delegated=self._takes_alone(step, node)) for step in alone.steps]
        plan = Plan(alone._replace(steps=steps), self._parts(steps, node), None)
        plan.is_unsure = not plan.is_delegated
        return plan if plan.is_delegated or is_layer else None

    def _takes_alone(self, step: Step, node: Node) -> bool:
        if node.operator.namespace in _QUANTIZING:
            return bool(self.target.delegate)
        return step.dtypes in self._table.takes.get(step.spelling, ())

    def plan_for(self, node: Node, dialect: Dialect) -> Plan:
        return self._plan(node, True, dialect)

    @cached_property
    def _bare(self) -> "Planner":
        return Planner(CPU, self._runtime, is_lowered=False)

    def _key(self, argument: Any) -> Any:
        kind = type(argument)
        if kind is Value:
            return argument.type, argument.is_stored
        if kind is list:
            return tuple(map(self._key, argument))
        return (kind, argument) if kind in (int, float, bool, str, DType) else None

    def _plan(self, node: Node, is_accepted: bool, dialect: Dialect) -> Plan:
        def fits(recipe: Recipe) -> bool:
            main = [step for step in recipe.steps if is_main(_op(step), node)]
            if node.op is Op.MATMUL:  # it becomes `mm` by its ranks, whoever then runs that
                return bool(main) == (len(node.input.shape) >= len(node.args["other"].shape) == 2)
            return all(step.is_delegated == is_accepted for step in main)

        is_lowered = self._is_lowered
        precedent = (
            precedent_for(node, self._table, fits)
            if node.operator.is_known and not is_lowered
            else None
        )
        is_final = dialect is Dialect.EDGE or node.operator.namespace in _QUANTIZING
        recipe = None if is_final or not precedent else precedent.recipe
        is_guessed = recipe is None
        recipe = _with_copies(node, recipe) if recipe else _itself(node)
        steps = [
            step._replace(
                is_delegated=not is_lowered and self._takes(step, node, is_accepted, is_guessed)
            )
            for step in recipe.steps
        ]
        plan = Plan(Recipe(steps, recipe.returns), self._parts(steps, node), precedent)
        self._judge(plan, node, is_final, is_guessed)
        return plan

    def _takes(self, step: Step, node: Node, is_accepted: bool, is_guessed: bool) -> bool:
        if node.operator.namespace in _QUANTIZING:
            is_known = node.op in (
                Op.QUANTIZE,
                Op.DEQUANTIZE,
                Op.CHOOSE_QPARAMS,
                Op.CHOOSE_QPARAMS_AFFINE,
            )
            return is_accepted and is_known and bool(self.target.delegate)
        if node.op is Op.MATMUL and not is_guessed:
            is_refused = not is_accepted and is_main(_op(step), node)
            step = step._replace(is_delegated=step.is_delegated and not is_refused)
        elif is_guessed or is_main(_op(step), node):
            dtypes = self._table.takes.get(step.spelling)
            # No sample met the conditions of some operators that the partitioner knows.
            is_taken = (
                step.dtypes in dtypes if dtypes else dtypes == [] and step.dtypes.startswith("f32>")
            )
            step = step._replace(is_delegated=is_accepted and is_taken)
        return self.target.takes_step(step, node, self._runtime.release)

    def _parts(self, steps: list[Step], node: Node) -> list[Part]:
        products = sum(_op(step) in weights.HEAVY for step in steps)
        parts = []
        for step in steps:
            operator = (
                node.operator
                if step.spelling == node.operator.spelling
                else operators.lookup(step.spelling)
            )
            speeds = self.target.speeds if step.is_delegated else CPU.speeds
            if operator.op in weights.HEAVY:
                amount, is_float32 = (
                    timing.multiply_adds(node) / products,
                    node.output.dtype is FLOAT32,
                )
            else:
                amount, is_float32 = timing.named_size(step.work, node), True
            is_fast = is_float32 or step.is_delegated
            time = timing.nanoseconds(operator, amount, speeds, is_fast) if speeds else 0
            if speeds and not step.is_delegated:
                time = time + speeds.call if operator.op not in (Op.VIEW, Op.ELIDED_VIEW) else 0
            width = (
                1 if step.dtypes.endswith(("bool", "8")) else 2 if step.dtypes.endswith("16") else 4
            )
            parts.append(
                Part(operator, step.is_delegated, time, timing.named_size(step.size, node) * width)
            )
        return parts

    def _judge(self, plan: Plan, node: Node, is_final: bool, is_guessed: bool) -> None:
        precedent, runtime = plan.precedent, self._runtime
        failure = precedent.failure if precedent else None
        if (
            failure
            and failure.cause is Cause.KERNEL
            and (is_final or runtime.links(failure.operator))
        ):
            failure = None
        if failure and not failure.holds_in(runtime.release):
            return  # fixed in this release, whose decomposition was not probed
        may_decompose = (
            not is_final
            and is_guessed
            and "scalar" not in node.operator.flags
            and not plan.is_delegated
            and (
                "decomposes" in node.operator.flags or node.operator.writes or node.operator.aliases
            )
        )
        for part in () if failure or may_decompose else plan.on_cpu:
            # It ran during probing, so a kernel exists. Check only that it is linked.
            has_run = not is_guessed and missing_kernel(part.operator, Runtime(), False)
            if part.operator.op is not Op.ITEM and not has_run:
                failure = failure or missing_kernel(part.operator, runtime, self._is_lowered)
        if failure and failure.outcome is Outcome.UNKNOWN:
            failure, may_decompose = None, True
        plan.failure = failure
        plan.is_unsure = bool(may_decompose and plan.parts) or bool(
            precedent and precedent.is_unsure_in(runtime.release)
        )


def _is_one_step(precedent: Precedent) -> bool:
    """An edge operator decomposes no further."""
    return precedent.recipe is None or len(precedent.recipe.steps) == 1


def _is_the_backends(step: Step) -> bool:
    return step.is_delegated or step.spelling.partition(".")[0] in VENDOR_NAMESPACES


def _op(step: Step) -> Op:
    return operators.lookup(step.spelling).op


def _itself(node: Node) -> Recipe:
    """An edge operator, or one that was never probed."""
    count = sum(value.is_tensor for value in node.inputs)
    is_free = node.op in _DROPPED or node.operator.spelling == weights.SUBCLASS_FIELD
    if is_free and not (node.op is Op.DETACH and "view_copy" in node.operator.flags):
        return Recipe([], [~0] if count and node.outputs else [])
    work = "o0" if node.op in _LOOKUPS else "most"
    step = Step(
        node.operator.spelling, dtypes_of(node), False, [~n for n in range(count)], "o0", work
    )
    return Recipe([step], [0])


def _with_copies(node: Node, recipe: Recipe) -> Recipe:
    """Probing passes contiguous tensors, and whether these operators copy depends on strides."""
    if node.operator.title == "contiguous" and node.input.type.same_layout(node.output.type):
        return Recipe([], [~0])
    if (
        node.op is not Op.VIEW
        or len(recipe.steps) != 1
        or viewed(node.input.type, node.output.shape)
    ):
        return recipe
    (view,) = recipe.steps
    return Recipe([view._replace(spelling=_CLONE, reads=[~0]), view._replace(reads=[0])], [1])
