"""Registries of conditions: functions of a node that return a refusal, a failure or None."""

from collections.abc import Callable, Iterator
from itertools import chain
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
    reads_neighbours: bool  # it reads neighbouring nodes, so its result cannot be cached

    def holds_in(self, release: Release) -> bool:
        return self.since <= release and (self.until is None or release < self.until)


class Conditions(Generic[T]):
    """A decorator that registers a condition for the given operators, or else for all."""

    def __init__(self) -> None:
        self._by_name: dict[str, list[Condition]] = {}

    def __call__(
        self,
        *operators: Op | str,
        since: Release = RELEASES[0],
        until: Release | None = None,
        reads_neighbours: bool = False,
    ) -> Callable[[Check[T]], Check[T]]:
        def register(check: Check[T]) -> Check[T]:
            for operator in operators or [_EVERY_OPERATOR]:
                name = operator.value if isinstance(operator, Op) else operator
                condition = Condition(check, since, until, reads_neighbours)
                self._by_name.setdefault(name, []).append(condition)
            return check

        return register

    def __iter__(self) -> Iterator[Condition]:
        return iter(dict.fromkeys(chain.from_iterable(self._by_name.values())))

    def about(self, node: Node, release: Release) -> list[Condition]:
        general = self._by_name.get(_EVERY_OPERATOR, ())
        specific = self._by_name.get(node.operator.name, ())
        return [condition for condition in (*general, *specific) if condition.holds_in(release)]

    def fixed_by(self, release: Release) -> "Conditions[T]":
        """The conditions that were fixed in `release` or before, as if they still held."""
        fixed = Conditions[T]()
        for name, conditions in self._by_name.items():
            if earlier := [old for old in conditions if old.until and old.until <= release]:
                fixed._by_name[name] = [old._replace(until=None) for old in earlier]
        return fixed

    def first(self, node: Node, release: Release, among: list[Condition] | None = None) -> T | None:
        for condition in self.about(node, release) if among is None else among:
            if found := condition.check(node):
                if isinstance(found, Failure):
                    found = found._replace(fixed_in=condition.until, condition=condition.check)
                return found  # type: ignore[return-value]
        return None


class ConditionCache(Generic[T]):
    """Finds the first condition that a node meets in one release, with a cache."""

    def __init__(self, conditions: Conditions[T], release: Release) -> None:
        self._conditions, self._release = conditions, release
        self._known: dict[Node, tuple[T | None, list[Condition]]] = {}

    def __call__(self, node: Node, like: Node | None = None) -> T | None:
        """`like` is the cache key, shared by nodes with the same operator, types and literals."""
        known = self._known.get(like) if like else None
        if known is None:
            about = self._conditions.about(node, self._release)
            own = [condition for condition in about if not condition.reads_neighbours]
            around = [condition for condition in about if condition.reads_neighbours]
            known = self._conditions.first(node, self._release, own), around
            self._known.update({like: known} if like else {})
        result, around = known
        if around and not result:
            return self._conditions.first(node, self._release, around)
        return result


Supports = Conditions[Refusal]
Faults = Conditions[Failure]
