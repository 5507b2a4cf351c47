"""A pickle as a tree that can be edited and written again. Nothing in it is imported or called."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from edgelint.errors import ModelError

_PROTOCOL_2, _MARK, _STOP = b"\x80\x02", b"(", b"."
_MEMO_PUTS = {"PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"}
_MEMO_GETS = {"GET", "BINGET", "LONG_BINGET"}
_LITERALS = {"NEWTRUE": True, "NEWFALSE": False}


class Item:
    """One pickled object, built from `parts` by the opcode `kind`, whose bytes are `code`."""

    __slots__ = ("code", "entries", "kind", "parts", "updates", "value")

    def __init__(self, kind: str, code: bytes, parts: list["Item"], value: Any = None) -> None:
        self.kind, self.code, self.parts, self.value = kind, code, parts, value
        self.entries: list[tuple[Item, Item]] = []  # of a dictionary
        self.updates: list[tuple[Item, bytes]] = []  # an element or a state, and its opcode

    def walk(self) -> Iterator["Item"]:
        """Yields this item and all that it holds, each once."""
        seen, pending = {self}, [self]
        for item in pending:
            yield item
            new = [child for child in dict.fromkeys(item.children) if child not in seen]
            seen.update(new)
            pending += new

    @property
    def children(self) -> list["Item"]:
        keyed = (item for entry in self.entries for item in entry)
        return [*self.parts, *keyed, *(item for item, _ in self.updates)]


def parse(pickle: bytes) -> Item:
    try:
        return _parse(pickle)
    except (ValueError, LookupError) as error:
        raise ModelError(f"a list of tensors is truncated or corrupt ({error})") from None


def _parse(pickle: bytes) -> Item:
    import pickletools

    stack: list[Item] = []
    marks: list[int] = []
    memo: dict[Any, Item] = {}
    for (opcode, argument, start), (_, _, end) in pairwise(pickletools.genops(pickle)):
        name = opcode.name
        if name in _MEMO_PUTS:
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in _MEMO_GETS:
            stack.append(memo[argument])
        elif name == "MARK":
            marks.append(len(stack))
        elif not opcode.stack_before and len(opcode.stack_after) == 1:
            stack.append(Item(name, pickle[start:end], [], _LITERALS.get(name, argument)))
        elif name not in ("PROTO", "FRAME"):
            is_update = name.startswith(("SETITEM", "APPEND", "BUILD"))
            is_marked = pickletools.markobject in opcode.stack_before
            first = marks.pop() if is_marked else len(stack) - len(opcode.stack_before) + is_update
            if first < 0 or len(opcode.stack_after) != 1:
                raise ValueError(f"{name} is out of place")
            parts, stack[first:] = stack[first:], []
            if name.startswith("SETITEM"):
                stack[-1].entries += zip(parts[::2], parts[1::2], strict=True)
            elif is_update:
                stack[-1].updates += [(part, b"b" if name == "BUILD" else b"a") for part in parts]
            else:
                stack.append(Item(name, _MARK * is_marked + pickle[start:end], parts, argument))
    (root,) = stack
    return root


def serialize(root: Item) -> bytes:
    out, memo = [_PROTOCOL_2], dict[Item, bytes]()

    def write(item: Item) -> None:
        if item in memo:
            out.append(b"j" + memo[item])  # LONG_BINGET
            return
        is_marked = item.code.startswith(_MARK)
        out.append(_MARK * is_marked)
        for part in item.parts:
            write(part)
        memo[item] = len(memo).to_bytes(4, "little")
        out.append(item.code[is_marked:] + b"r" + memo[item])  # LONG_BINPUT
        for key, value in item.entries:
            write(key)
            write(value)
            out.append(b"s")  # SETITEM
        for update, opcode in item.updates:
            write(update)
            out.append(opcode)

    try:
        write(root)
    except RecursionError:
        raise ModelError("a list of tensors is nested too deeply") from None
    return b"".join([*out, _STOP])


def item_of(plain: Any) -> Item:
    """The item for a string, an int, False, an empty dict, or a tuple of these and of items."""
    match plain:
        case Item():
            return plain
        case False:
            return Item("NEWFALSE", b"\x89", [], False)
        case int():
            return Item("LONG1", b"\x8a\x08" + plain.to_bytes(8, "little"), [], plain)
        case str():
            text = plain.encode()
            return Item("BINUNICODE", b"X" + len(text).to_bytes(4, "little") + text, [], plain)
        case dict():
            return Item("EMPTY_DICT", b"}", [])
    return Item("TUPLE", b"(t", list(map(item_of, plain)))


def global_named(name: str) -> Item:
    """A reference to a global. `name` is its module, a space, and its name in the module."""
    return Item("GLOBAL", b"c%s\n" % name.replace(" ", "\n").encode(), [], name)


def call_of(name: str, *arguments: Any) -> Item:
    return Item("REDUCE", b"R", [global_named(name), item_of(arguments)])
