"""Decides whether a program's JSON may be given to torch's deserializer.

That code passes size expressions to `sympify`, pastes names into Python source that it then runs,
and resolves an operator to any attribute of torch. So only what is plainly harmless gets through.
"""

import ast
import re
from typing import Any

from edgelint.errors import ModelError
from edgelint.formats.pt2 import export_schema
from edgelint_passes.analysis.weights import SUBCLASS_FIELD
from edgelint_passes.ir import operators

# ExecuTorch's own operators, which are run in torch only where a fix put them in.
LLM_OPERATORS = "torch.ops.llama."
_IDENTIFIER = re.compile(r"([A-Za-z_]\w*)?", re.ASCII)
_FIELD = re.compile(r"[a-z]\w*", re.ASCII)
_PLAIN_TEXT = re.compile(r"[\w.\- ]*")
_SYMBOL = re.compile(r"(s|u|zf|zuf)\d+|True|False|true|false|oo|int_oo")
_NUMBER = re.compile(r"[-+]?\d+\.?\d*(e[-+]?\d+)?")
_SIZE_FUNCTIONS = frozenset(
    """
    Abs Add And CeilDiv CeilToInt CleanDiv Eq Equality Float FloatPow FloatTrueDiv FloorDiv
    FloorToInt GreaterThan Identity Integer IntTrueDiv LessThan Max Min Mod ModularIndexing Mul Ne
    Not Or Pow PowByNatural PythonMod Rational RoundToInt StrictGreaterThan StrictLessThan Symbol
    ToFloat TruncToFloat TruncToInt Unequality ceiling floor
    """.split()  # noqa: SIM905
)
_GUARD_WORDS = frozenset(
    """
    L abs ceil float floor int math max min round size sqrt storage_offset stride sym_float torch
    trunc
    """.split()  # noqa: SIM905
)
_OPERATIONS = (ast.operator, ast.unaryop, ast.boolop, ast.cmpop)
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Load, *_OPERATIONS)
_HIGHER_ORDER = "cond map_impl scan while_loop wrap_with_autocast wrap_with_set_grad_enabled"
_CONTROL_FLOW = {f"torch.ops.higher_order.{name}" for name in _HIGHER_ORDER.split()}
# Other operators whose names start with an underscore trust their caller with raw memory.
_CHECKED_PRIVATE = re.compile(
    r"__|_(assert|local_scalar|unsafe_view|upsample|adaptive|native_batch|safe_softmax|scaled_dot|weight_norm)"
)
_UNCHECKED_PUBLIC = re.compile(r"sparse|mkldnn|fbgemm|unsafe_|resize|^set_")


def screened(
    document: dict[str, Any], keep_origins: bool = False, will_run: bool = True
) -> dict[str, Any]:
    """The document without what running it does not need. Raises ModelError on anything suspect."""
    for guard in document.get("guards_code", ()):
        _require(_is_guard(guard), "a guard is not a plain condition on sizes")
    for expression in document["range_constraints"]:
        _require(_is_size(expression), "a size expression is not plain arithmetic")
    for entry in document["graph_module"].get("module_call_graph", ()):
        for name in (entry.get("signature") or {}).get("forward_arg_names") or ():
            _check_field("name", name)
    module = {key: document["graph_module"][key] for key in ("graph", "signature")}
    kept = ("stack_trace", "nn_module_stack", "torch_fn", "custom") if keep_origins else ()
    for spec in module["signature"]["input_specs"]:
        literal = spec.get("constant_input", {}).get("value", {}).get("as_string", "")
        _require(_matches(_PLAIN_TEXT, literal), "a constant input is not plain text")
    pending: list[Any] = [module]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            if "target" in item and "metadata" in item and isinstance(item["target"], str):
                item["metadata"] = {k: v for k, v in item["metadata"].items() if k in kept}
                _check_call(item, will_run)
            for key, value in item.items():
                # A value may well be called `name` or `target`, and is then a table.
                _check_field(key, value)
                pending.append(value)
    document.pop("guards_code", None)
    return {**document, "graph_module": module}


def _check_field(key: str, value: Any) -> None:
    if key in ("as_custom_obj", "custom_obj", "as_operator", "token"):
        raise ModelError("it holds a script object, an effect or an operator as an argument")
    if value is None or isinstance(value, dict):
        return
    if key in ("name", "as_name"):
        _require(_matches(_IDENTIFIER, value), "a name in it is not an identifier")
    elif key.endswith("_name"):
        _require(_matches(_PLAIN_TEXT, value), "a weight's name is not an attribute path")
    elif key == "expr_str":
        _require(_is_size(value), "a size expression is not plain arithmetic")
    elif key == "type":
        _require(value == "cpu", "it was exported for another device than the CPU")
    elif key == "target" and value not in _CONTROL_FLOW:
        _operator_of(value)


def _operator_of(target: str) -> operators.Operator:
    operator = operators.lookup(export_schema.full_name_of(target))
    if not (operator.is_known or operator.full_name == SUBCLASS_FIELD):
        name = operator.full_name[:80]
        raise ModelError(f"it calls {name}, a custom operator or one that is not run")
    return operator


def _check_call(node: dict[str, Any], will_run: bool) -> None:
    """Refuses an unsafe call. Lowering alone uses only fake tensors, so it may call more."""
    if node["target"] in _CONTROL_FLOW:
        return
    operator = _operator_of(node["target"])
    if operator.full_name == SUBCLASS_FIELD:  # which passes its argument to `getattr`
        field = node["inputs"][1]["arg"].get("as_string")
        _require(_matches(_FIELD, field), "a field of a tensor subclass has no plain name")
    if will_run and not is_safe_to_run(operator):
        name = operator.full_name
        raise ModelError(f"it calls {name}, which is not safe to run from an untrusted file")


def is_safe_to_run(operator: operators.Operator) -> bool:
    name = operator.title
    is_unchecked = operator.namespace == "llama" or _UNCHECKED_PUBLIC.search(name)
    is_public = not is_unchecked and not name.startswith("_")
    return is_public or "portable" in operator.flags or bool(_CHECKED_PRIVATE.match(name))


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise ModelError(otherwise)


def _matches(pattern: re.Pattern[str], text: Any) -> bool:
    return isinstance(text, str) and bool(pattern.fullmatch(text))


def _syntax_nodes(text: Any) -> list[ast.AST] | None:
    try:
        is_plain = text.isascii() and text.isprintable() and "#" not in text and "\\" not in text
        return list(ast.walk(ast.parse(text, mode="eval").body)) if is_plain else None
    except (SyntaxError, ValueError, AttributeError, RecursionError):
        return None


def _is_size(text: Any) -> bool:
    def is_plain(node: ast.AST) -> bool:
        match node:
            case ast.Name(name):
                return name in _SIZE_FUNCTIONS or _matches(_SYMBOL, name)
            case ast.Constant(str(word)):  # sympy evaluates a string that it is given as an operand
                return _matches(_SYMBOL, word) or _matches(_NUMBER, word)
            case ast.Constant(value):
                return isinstance(value, int | float)
        return isinstance(node, (ast.Call, ast.keyword, *_ARITHMETIC))

    nodes = _syntax_nodes(text)
    return nodes is not None and all(map(is_plain, nodes))


def _is_guard(text: Any) -> bool:
    def is_plain(node: ast.AST) -> bool:
        match node:
            case ast.Name(word) | ast.Call(ast.Attribute(_, word)):
                return word in _GUARD_WORDS
            case ast.Attribute(_, word):  # a field of an input, or a function that is checked above
                return not word.startswith("_")
        return isinstance(node, (ast.Call, ast.Constant, ast.Subscript, ast.IfExp, *_ARITHMETIC))

    nodes = _syntax_nodes(text)
    return nodes is not None and all(map(is_plain, nodes))
