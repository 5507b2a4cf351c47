"""Phrases that several messages share."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_bytes(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count // scale:,}.{count * 10 // scale % 10} {unit}"
    return f"{count} B"


def lower_with_passes(target: str, opt_in: str = "") -> str:
    arguments = ", ".join(filter(None, [f'"{target}"', "methods=program", opt_in]))
    return f"lower with edgelint.pytorch.transform_passes({arguments})"
