"""What `edgelint needs` prints."""

import textwrap
from collections.abc import Iterator

from edgelint.report.escapes import printable
from edgelint_passes.forecast.needs import Needs
from edgelint_passes.lowering import build_lines
from edgelint_passes.lowering.build_lines import COMPONENTS, Component, title_of
from edgelint_passes.lowering.releases import RELEASES


def render(needs: Needs) -> str:
    release = needs.oldest_release
    rows = {
        "ExecuTorch": f"{release} or later" if release else "the release that lowers it, or later",
        "Backends": ", ".join(needs.backends),
        "Kernel libraries": ", ".join(needs.libraries),
        "Operators": ", ".join(needs.kernels),
        **({"Your own kernels": ", ".join(needs.custom_kernels)} if needs.custom_kernels else {}),
    }
    lines = []
    for name, text in rows.items():
        first, indent = f"{name}:".ljust(18), " " * 18
        lines += textwrap.wrap(text or "none", 100, initial_indent=first, subsequent_indent=indent)
    names = [*needs.backends, *needs.libraries]
    if "optimized" in names and "portable" in names:  # it has those too, and both cannot register
        names.remove("portable")
    components = [COMPONENTS[name] for name in names if name in COMPONENTS]
    others = [*(title_of(name) for name in names if name not in COMPONENTS), *needs.custom_kernels]
    for title, section in (
        ("CMake", _cmake(components, others)),
        ("Gradle", _gradle(components, others)),
        ("Swift", _swift(components, others)),
    ):
        lines += ["", f"{title}:", *(f"    {line}" for line in section)]
    return "".join(f"{printable(line)}\n" for line in lines)


def _cmake(components: list[Component], others: list[str]) -> Iterator[str]:
    if options := build_lines.cmake_options(components):
        yield " ".join(options)
    yield build_lines.cmake_line(["executorch", *(c.cmake_target for c in components)])
    if others:
        yield f"Also link {', '.join(others)}."


def _gradle(components: list[Component], others: list[str]) -> Iterator[str]:
    lacking = [*(c.title for c in components if c.android_flavour is None), *others]
    flavours = sorted(filter(None, (c.android_flavour for c in components)))
    if lacking or flavours[1:]:
        what = ", ".join(lacking) or "all of these backends"
        yield f"No stock Android library has {what}, so build your own with CMake."
    else:
        yield build_lines.gradle_line("".join(flavours), f"{RELEASES[-1]}.0")


def _swift(components: list[Component], others: list[str]) -> Iterator[str]:
    if lacking := [*(c.title for c in components if not c.swift_product), *others]:
        yield f"The Swift package does not have {', '.join(lacking)}."
        return
    products = dict.fromkeys(["executorch", *filter(None, (c.swift_product for c in components))])
    yield from (f"{build_lines.swift_line(product)}," for product in products)
    yield "Link with -all_load, or nothing in them registers."
