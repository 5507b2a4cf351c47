"""The nodes as a tree of modules, in which repeated layers are shown once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

from edgelint.page_graph import PageNode

_MOST_AT_ONCE, _LEAST_LOOSE_NODES, _OF_A_WRAPPER = 40, 5, 0.6


class Group:
    def __init__(self, label: str, children: "list[Item]", is_a_module: bool = False) -> None:
        self.label, self.children, self.is_a_module = label, children, is_a_module
        self.is_repeats = False

    @cached_property
    def nodes(self) -> list[int]:
        return [node for child in self.children for node in nodes_in(child)]


Item = Group | int  # a node, by its place


def nodes_in(item: Item) -> list[int]:
    return item.nodes if isinstance(item, Group) else [item]


class Tree:
    """A box holds only nodes that run one after the other, or its arrows could form a loop."""

    def __init__(self, nodes: Sequence[PageNode]) -> None:
        self._nodes = nodes
        self.owners: dict[int, str] = {}  # the module of a node that is alone in it
        root = Group("", [])
        for number, node in enumerate(nodes):
            parent = root
            for name in node.boxes:
                last = parent.children[-1] if parent.children else None
                if not isinstance(last, Group) or last.label != name:
                    parent.children.append(last := Group(name, [], is_a_module=not node.call))
                parent = last
            parent.children.append(number)
        self.root = Group("", self._settled_children(root))

    def groups(self) -> list[Group]:
        """The root, and each of the others after its parent."""
        groups = [self.root]
        for group in groups:
            groups += (child for child in group.children if isinstance(child, Group))
        return groups

    def open_at_first(self) -> Iterator[Group]:
        """The outermost groups, as far as it takes to show more than a wrapper."""
        group: Group | None = self.root
        while group:
            yield group
            least = len(group.nodes) * _OF_A_WRAPPER
            inner = (n for n in group.children if isinstance(n, Group) and not n.is_repeats)
            group = next((child for child in inner if len(child.nodes) > least), None)

    def _settled_children(self, group: Group) -> list[Item]:
        items = list(self._with_repeats_folded(list(map(self._settled, group.children))))
        if any(isinstance(n, Group) and len(n.nodes) > len(self._nodes) / 2 for n in items):
            items = list(self._with_loose_nodes_folded(items))
        return self._in_chunks(items)

    def _settled(self, item: Item) -> Item:
        if not isinstance(item, Group):
            return item
        only, *others = children = self._settled_children(item)
        if others or (isinstance(only, Group) and not item.is_a_module):
            return Group(item.label, children, item.is_a_module)
        # A module that holds one thing takes no click of its own.
        if isinstance(only, Group):
            only.label = f"{item.label}.{only.label}"
        else:
            self.owners[only] = ".".join(filter(None, [item.label, self.owners.get(only)]))
        return only

    def _with_repeats_folded(self, items: list[Item]) -> Iterator[Item]:
        def likeness(item: Item) -> object:
            if not isinstance(item, Group) or not item.label.partition(".")[0].isdigit():
                return item
            return [(self._nodes[n].operator, self._nodes[n].outputs) for n in item.nodes]

        for _, (first, *others) in groupby(items, likeness):
            repeats = Group(
                f"{len(others)} more like {self._label(first)}", self._in_chunks(others)
            )
            repeats.is_repeats = True
            yield from (first, repeats) if others[1:] else (first, *others)

    def _with_loose_nodes_folded(self, items: list[Item]) -> Iterator[Item]:
        """In a wrapper, the operators that make masks and positions would crowd out the modules."""
        for are_groups, run in groupby(items, lambda item: isinstance(item, Group)):
            own = list(run)
            is_crowd = not are_groups and len(own) >= _LEAST_LOOSE_NODES
            yield from [self._span(own, self._in_chunks(own))] if is_crowd else own

    def _in_chunks(self, items: list[Item]) -> list[Item]:
        while len(items) > _MOST_AT_ONCE * 1.5:
            chunks = (items[n : n + _MOST_AT_ONCE] for n in range(0, len(items), _MOST_AT_ONCE))
            items = [self._span(chunk, chunk) for chunk in chunks]
        return items

    def _span(self, items: list[Item], children: list[Item]) -> Group:
        return Group(f"{self._label(items[0])} … {self._label(items[-1])}", children)

    def _label(self, item: Item) -> str:
        return item.label if isinstance(item, Group) else self._nodes[item].operator
