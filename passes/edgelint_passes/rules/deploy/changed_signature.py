from collections.abc import Iterator

from edgelint_passes.analysis.signatures import Port, Signature, signatures_in
from edgelint_passes.ir import Model
from edgelint_passes.phrases import counted
from edgelint_passes.rules.options import Options
from edgelint_passes.rules.rule import Impact, Match, Rule, Variant
from edgelint_passes.targets.costs import error


class ChangedSignature(Rule):
    """A method, an input or an output that has changed or gone since the earlier version.

    It needs `--since` or `edgelint diff`. These changes count: another number of inputs or outputs,
    and another dtype, shape, layout or scale. So do an input that takes fewer sizes, and an output
    for which the app newly has to give memory, or more of it.

    These do not, since the app's calls still work: a new method, an input that takes more sizes
    than before, and a scale that the file stores for the app to read.
    """

    name = "changed-signature"
    usual = Variant(error("the app's code that calls the model breaks"))
    impact = Impact.OTHER
    advice = "change the app with it, and pass --ignore changed-signature for that pull request"

    def could_have_fired(self, was_lowered: bool, was_compared: bool) -> bool:
        return was_compared

    def check_model(self, model: Model, options: Options) -> Iterator[Match]:
        signatures = signatures_in(model) if options.earlier_signatures else {}
        for method, before in options.earlier_signatures.items():
            name = method[:80]
            if method not in signatures:
                yield self.match(None, f"the method {name} is gone", topic=name)
                continue
            for subject, change in _changes(before, signatures[method]):
                yield self.match(None, f"{subject} of {name} {change}", topic=f"{subject} {name}")


def _changes(before: Signature, after: Signature) -> Iterator[tuple[str, str]]:
    takes_more = any(
        old.bounds != new.bounds or old.shape != new.shape
        for old, new in zip(before.inputs, after.inputs, strict=False)
    )
    for side, old_ports, new_ports in zip(("input", "output"), before, after, strict=True):
        if len(old_ports) != len(new_ports):
            yield f"the {side}s", f"went from {counted(len(old_ports), side)} to {len(new_ports)}"
            continue
        for place, (old, new) in enumerate(zip(old_ports, new_ports, strict=True)):
            fits = _still_takes(old, new) if side == "input" else _still_gives(old, new, takes_more)
            if not (fits and _has_the_same_elements(old, new)):
                yield f"{side} {place}", f"went from {old} to {new}"


def _has_the_same_elements(old: Port, new: Port) -> bool:
    is_read = old.is_scale_stored and new.is_scale_stored
    has_its_scale = is_read or (old.scale, old.zero_point) == (new.scale, new.zero_point)
    return has_its_scale and (old.dtype, old.layout) == (new.dtype, new.layout)


def _still_takes(old: Port, new: Port) -> bool:
    """Whether each shape that the old input took is one that the new input takes."""
    if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
        return old.shape == new.shape
    sizes = zip(old.shape, old.bounds or (), new.shape, new.bounds or (), strict=True)
    return all(
        was == now if now is not None else most is None or (bound is not None and bound <= most)
        for was, bound, now, most in sizes
    )


def _still_gives(old: Port, new: Port, takes_more: bool) -> bool:
    """With an input that takes more sizes, a planned output may grow too."""
    if not new.is_planned:
        return not old.is_planned and old.bounds == new.bounds
    return old.bounds == new.bounds or (takes_more and _still_takes(old, new))
