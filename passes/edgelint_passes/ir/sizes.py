"""Sizes that may be symbolic, as polynomials that are equal when they mean the same."""

import ast
import math
from collections.abc import Iterable, Mapping
from typing import Union

Size = Union[int, "Symbolic"]
Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-math.inf, math.inf)

_MAX_TEXT, _MAX_TERMS, _MAX_DEGREE = 10_000, 256, 16
_TYPICAL_SIZE = 97


class Atom:
    """A symbol, or a function of symbols that is not a polynomial."""

    __slots__ = ("bounds", "hint", "is_declared", "least", "name", "text")

    def __init__(self, name: str, text: str, bounds: Bounds, hint: int | None) -> None:
        self.name = name
        self.text = text  # as written in the file
        self.bounds = bounds
        self.is_declared = False  # a symbol whose range the program states
        self.least = bounds[0]  # the declared minimum; export does not enforce one up to 2
        self.hint = hint  # its value in the sample inputs

    @property
    def example(self) -> int:
        low, high = self.bounds
        return int(max(low, min(high, _TYPICAL_SIZE))) if self.hint is None else self.hint


Terms = dict[tuple[Atom, ...], int]


class Symbolic:
    """A sum of products of atoms. Arithmetic gives a plain `int` when the atoms cancel."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Size) -> Size:
        terms = dict(self.terms)
        for atoms, factor in _terms(other).items():
            terms[atoms] = terms.get(atoms, 0) + factor
        return _normal(terms)

    def __mul__(self, other: Size) -> Size:
        terms: Terms = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in _terms(other).items():
                atoms = tuple(sorted(left + right, key=lambda atom: atom.name))
                terms[atoms] = terms.get(atoms, 0) + left_factor * right_factor
        return _normal(terms)

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __rsub__(self, other: Size) -> Size:
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return self.text(as_in_file=False)

    @property
    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for atoms in self.terms for atom in atoms))

    def text(self, as_in_file: bool) -> str:
        products = []
        for atoms, factor in self.terms.items():
            parts = [atom.text if as_in_file else atom.name for atom in atoms]
            products.append("*".join(parts if factor == 1 and parts else [str(factor), *parts]))
        return " + ".join(sorted(products, key=lambda text: (text.lstrip("-").isdigit(), text)))


def _terms(size: Size) -> Terms:
    return size.terms if isinstance(size, Symbolic) else {(): size}


def _normal(terms: Terms) -> Size:
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    return Symbolic(terms) if any(terms) else terms.get((), 0)


def symbol(name: str, bounds: Bounds, text: str = "", hint: int | None = None) -> Symbolic:
    return Symbolic({(Atom(name, text or name, bounds, hint),): 1})


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes)


def divided(size: Size, divisor: int) -> Size | None:
    """The quotient, or None if the division is not exact."""
    terms = _terms(size)
    if any(factor % divisor for factor in terms.values()):
        return None
    return _normal({atoms: factor // divisor for atoms, factor in terms.items()})


def example(size: Size, values: Mapping[str, int] | None = None) -> int:
    """One value that the size takes: for the given symbols, or else as in the sample inputs."""
    if isinstance(size, int):
        return size
    chosen = values or {}
    return sum(
        factor * math.prod(chosen.get(atom.name, atom.example) for atom in atoms)
        for atoms, factor in size.terms.items()
    )


def multiply_bounds(left: Bounds, right: Bounds) -> Bounds:
    corners = [a * b if a and b else 0 for a in left for b in right]
    return min(corners), max(corners)


def bounds(size: Size) -> Bounds:
    """The least and the greatest that the size can be."""
    if isinstance(size, int):
        return size, size
    low = high = 0.0
    for atoms, factor in size.terms.items():
        term: Bounds = (factor, factor)
        for atom in atoms:
            term = multiply_bounds(term, atom.bounds)
        low, high = low + term[0], high + term[1]
    return low, high


def largest(size: Size) -> int:
    """What memory is planned for: the upper bound, or the sample's size where there is none."""
    high = bounds(size)[1]
    return int(high) if high < 2**62 else example(size)


def depends_on_data(size: Size) -> bool:
    """Whether the size is data-dependent. torch names such a symbol u0, and an input's s0."""
    return isinstance(size, Symbolic) and any(atom.name[0] == "u" for atom in size.atoms)


def may_be_one(size: Size) -> bool:
    low, high = bounds(size)
    return low <= 1 <= high


class SizeParser:
    """Reads the sympy text of one program's sizes. The text is parsed, never evaluated."""

    def __init__(self, ranges: Mapping[str, Bounds]) -> None:
        # Export assumes that a size is at least 2, yet lets 0 and 1 through when it runs.
        self._ranges = {
            name: (min(low, 0) if low <= 2 else low, high) for name, (low, high) in ranges.items()
        }
        self._least = {name: low for name, (low, _) in ranges.items()}
        self._atoms: dict[str, Symbolic] = {}
        self._parsed: dict[tuple[str, bool], Size] = {}

    def parse(self, text: str, hint: int | None = None, is_stride: bool = False) -> Size:
        size = self._parsed.get((text, is_stride))
        if size is None:
            size = self._parsed[text, is_stride] = self._parse(text, is_stride)
        if hint is not None and isinstance(size, Symbolic):
            _learn_hint(size, hint)
        return size

    def _parse(self, text: str, is_stride: bool) -> Size:
        try:
            if len(text) <= _MAX_TEXT:
                return self._size(ast.parse(text, mode="eval").body, is_stride)
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
            pass
        return self._atom(text, text, UNBOUNDED)

    def _atom(self, name: str, text: str, limits: Bounds) -> Symbolic:
        if name not in self._atoms:
            self._atoms[name] = symbol(name, self._ranges.get(name, limits), text)
            (atom,) = self._atoms[name].atoms
            atom.is_declared = name in self._ranges and name.isidentifier()
            atom.least = self._least.get(name, atom.least)
        return self._atoms[name]

    def _size(self, tree: ast.expr, is_stride: bool) -> Size:
        match tree:
            case ast.Constant(int(n)) | ast.Call(ast.Name("Integer"), [ast.Constant(int(n))]):
                return _checked(n)
            case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return self._atom(name, ast.unparse(tree), UNBOUNDED)
            case ast.UnaryOp(ast.USub(), operand):
                return self._size(operand, is_stride) * -1
            case ast.BinOp(left, operation, right):
                function, operands = type(operation).__name__, [left, right]
            case ast.Call(ast.Name(function), operands, []):
                pass
            case _:
                raise ValueError("not a size")
        sizes = [self._size(operand, is_stride) for operand in operands]
        match function, sizes:
            case "Integer", [int(number)]:
                return number
            case "Add", _:
                return _checked(sum(sizes))
            case "Sub", [first, second]:
                return first - second
            case (("Mul" | "Mult"), _):
                return _checked_product(sizes)
            case "Pow", [base, int(power)] if 0 <= power <= _MAX_DEGREE:
                return _checked_product([base] * power)
            case "Max", [1, other] if is_stride or bounds(other)[0] >= 1:
                # In a stride this only guards empty tensors, whose strides mean nothing.
                return other
        name = f"{function}({', '.join(map(repr, sizes))})"
        text = f"({ast.unparse(tree)})" if isinstance(tree, ast.BinOp) else ast.unparse(tree)
        return self._atom(name, text, _function_bounds(function, sizes))


def _checked(size: Size) -> Size:
    terms = _terms(size)
    is_huge = any(len(atoms) > _MAX_DEGREE or abs(terms[atoms]) > 2**64 for atoms in terms)
    if is_huge or len(terms) > _MAX_TERMS:
        raise ValueError("too large to be a size")
    return size


def _checked_product(sizes: list[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = _checked(result * size)
    return result


def _function_bounds(function: str, sizes: list[Size]) -> Bounds:
    limits = [bounds(size) for size in sizes]
    match function, sizes:
        case (("Max" | "Min"), [_, *_]):
            pick = max if function == "Max" else min
            return pick(low for low, _ in limits), pick(high for _, high in limits)
        case (("FloorDiv" | "CleanDiv"), [_, int(divisor)]) if divisor > 0:
            low, high = (end // divisor if math.isfinite(end) else end for end in limits[0])
            return low, high
        case (("Mod" | "PythonMod"), [_, int(divisor)]) if divisor > 0:
            return 0, divisor - 1
    return UNBOUNDED


def _learn_hint(size: Symbolic, hint: int) -> None:
    """Solve `factor * atom + constant == hint`."""
    products = [atoms for atoms in size.terms if atoms]
    if len(products) == 1 and len(products[0]) == 1 and products[0][0].hint is None:
        products[0][0].hint = (hint - size.terms.get((), 0)) // size.terms[products[0]]
