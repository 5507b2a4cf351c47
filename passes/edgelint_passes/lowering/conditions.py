"""Stated conditions on an operator, each a function of the node that gives its reason."""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from edgelint_passes.ir import Node, Op
from edgelint_passes.lowering.outcomes import Failure, Refusal
from edgelint_passes.lowering.releases import RELEASES, Release

T = TypeVar("T")
Check = Callable[[Node], T | None]
_EVERY_OPERATOR = ""


class Condition(NamedTuple):
    check: Callable[[Node], object]
    since: Release
    until: Release | None  # the first release without it
    looks_around: bool  # at other nodes, so that no answer holds for a second node

    def holds_in(self, release: Release) -> bool:
        return self.since <= release and (self.until is None or release < self.until)


class Conditions(Generic[T]):
    """A decorator that files each condition under the operators that it is about, or under all."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[Condition]] = {}

    def __call__(
        self,
        *operators: Op | str,
        since: Release = RELEASES[0],
        until: Release | None = None,
        looks_around: bool = False,
    ) -> Callable[[Check[T]], Check[T]]:
        def file(check: Check[T]) -> Check[T]:
            for each in operators or [_EVERY_OPERATOR]:
                name = each.value if isinstance(each, Op) else each
                condition = Condition(check, since, until, looks_around)
                self._by_name.setdefault(name, []).append(condition)
            return check

        return file

    def __iter__(self) -> Iterator[Condition]:
        return iter(dict.fromkeys(each for filed in self._by_name.values() for each in filed))

    def about(self, node: Node, release: Release) -> list[Condition]:
        filed = (
            *self._by_name.get(_EVERY_OPERATOR, ()),
            *self._by_name.get(node.operator.name, ()),
        )
        return [each for each in filed if each.holds_in(release)]

    def fixed_by(self, release: Release) -> "Conditions[T]":
        """Those that only earlier releases have."""
        mended = Conditions[T]()
        for name, filed in self._by_name.items():
            if earlier := [each for each in filed if each.until and each.until <= release]:
                mended._by_name[name] = [each._replace(until=None) for each in earlier]
        return mended

    def first(self, node: Node, release: Release, among: list[Condition] | None = None) -> T | None:
        for condition in self.about(node, release) if among is None else among:
            if found := condition.check(node):
                if isinstance(found, Failure):
                    found = found._replace(fixed_in=condition.until, condition=condition.check)
                return found  # type: ignore[return-value]
        return None


class Answers(Generic[T]):
    """The first condition that each node meets, in one release."""

    def __init__(self, conditions: Conditions[T], release: Release) -> None:
        self._conditions, self._release = conditions, release
        self._known: dict[Node, tuple[T | None, list[Condition]]] = {}

    def __call__(self, node: Node, like: Node | None = None) -> T | None:
        """`like` stands for all the nodes with the same operator, types and literals."""
        known = self._known.get(like) if like else None
        if known is None:
            about = self._conditions.about(node, self._release)
            own = [each for each in about if not each.looks_around]
            around = [each for each in about if each.looks_around]
            known = self._conditions.first(node, self._release, own), around
            self._known.update({like: known} if like else {})
        found, around = known
        return (
            self._conditions.first(node, self._release, around) if around and not found else found
        )


Supports = Conditions[Refusal]
Faults = Conditions[Failure]
