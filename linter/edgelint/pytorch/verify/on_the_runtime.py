"""Runs a .pte and its fixed version as an app would, with the same calls in the same orders."""

import os
import random
from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import torch

from edgelint.errors import ModelError
from edgelint.formats.model_file import open_model
from edgelint.formats.pte.method_names import is_constant, program_names
from edgelint.pytorch.load.conversions import across_boundary
from edgelint.pytorch.load.loaded_programs import LoadedPrograms
from edgelint.pytorch.load.loaded_pte import (
    LoadedPte,
    data_file_for,
    has_shared_state,
    loaded_as_planned,
)
from edgelint.pytorch.lower.stages import noting_failure
from edgelint.pytorch.verify import trials
from edgelint.pytorch.verify.observations import Observation, Snapshot
from edgelint.pytorch.verify.tolerances import judge, tolerance_for
from edgelint.worker.journal import Journal
from edgelint.worker.protocol import Agreement, Step
from edgelint_passes.analysis.randomness import random_outputs
from edgelint_passes.editing.fix import Grade
from edgelint_passes.ir import Model, Program, Role
from edgelint_passes.lowering.outcomes import Outcome

_INPUTS_IN_OTHER_ORDERS, _SHUFFLES = 3, 2
_SMALLER_SIZES = (64, 256, 1024)  # powers of two suit a size that has to be a multiple of some


class Call(NamedTuple):
    method: Program
    description: str
    arguments: list[Any]

    def __str__(self) -> str:
        return f"{self.description} to {self.method.name}"


Judged = Callable[[list[Any]], tuple[str | None, float]]  # how results differ from the original's
Loaded = LoadedPte | LoadedPrograms
Session = list[tuple[Call, list[Any]]]  # the calls after one loading, with their results


def compare(
    path: str,
    fixed: bytes,
    step: Step,
    inputs: str | None,
    folder: str,
    aborting: list[str],
    recovered: str | None,
) -> Agreement:
    """Runs both files, one after the other, as an arena may take half of the memory."""
    journal, new_path = Journal(folder), os.fsdecode(fixed)
    with open_model(path) as (model, _):
        data = data_file_for(model, path)
    new: Loaded
    if recovered is None:
        old, new = (LoadedPte(file, model, data) for file in (path, new_path))
    elif recovered == new_path:
        old, new = (
            loaded_as_planned(path),
            LoadedPrograms(recovered, model, has_shared_state(model)),
        )
    else:
        old, new = map(loaded_as_planned, (path, new_path))
    shapes = with_exact_sizes(model, recovered)
    with noting_failure(journal):
        original = _Original(old, journal, aborting)
        calls = [list(original.calls_of(m, shapes[m], step.grade, inputs)) for m in model.programs]
        for order in _orders(calls):
            original.run(order)
        original.file.unload()
        if not any(original.sessions):
            return Agreement(unchecked="the runtime here cannot run the original")
        # Other kernels round otherwise, which a fix in place does not bring about.
        is_unstable = partial(_is_unstable, old, journal) if recovered else lambda *_: False
        return _replay(original.sessions, new, model, step, journal, is_unstable)
    if (attempt := journal.read()).outcome is Outcome.RUNS:
        raise ModelError("the runtime here cannot run the original")
    return Agreement(difference=f"fails on {journal.last_call} ({attempt.message})")


def with_exact_sizes(model: Model, recovered: str | None) -> dict[Program, Program]:
    """For each method, the program to make its inputs from. A .pte has only bounds."""
    if recovered is None:
        return {method: method for method in model.programs}
    with open_model(recovered) as (archive, _):
        programs, names = {p.name: p for p in archive.programs}, program_names(model)
    found = {method: programs[names[method.name]] for method in model.programs}
    for method, program in found.items():
        for own, value in zip(method.user_inputs, program.user_inputs, strict=True):
            if own and value:
                value.name = own.name  # by which a file of real inputs may name it
    return found


class _Original:
    """Records the original's results. The journal says `runs`, so an abort blames no fix."""

    def __init__(self, file: LoadedPte, journal: Journal, aborting: list[str]) -> None:
        self.file, self._journal, self._rejected = file, journal, set(aborting)
        self.sessions: list[Session] = []

    def run(self, order: list[Call]) -> None:
        self._start_anew()
        for call in order:
            self._accepts(call)

    def _start_anew(self) -> None:
        self.file.unload()
        self.sessions.append([])

    def _accepts(self, call: Call) -> bool:
        if str(call) in self._rejected:
            return False
        self._journal.note(outcome=Outcome.RUNS, call=str(call))
        try:
            self.sessions[-1].append((call, self.file.call(call.method.name, call.arguments)))
        except RuntimeError:  # it may have changed its state before it failed
            self._rejected.add(str(call))
            self._start_anew()
        return str(call) not in self._rejected

    def calls_of(
        self, method: Program, shapes: Program, grade: Grade, real: str | None
    ) -> Iterator[Call]:
        if not method.user_inputs:
            yield Call(method, "a call", [])
            return
        skipped = (trials.ANY_INTEGER, *(trials.SATURATING if grade else ()))
        # Where every bound is 1, the size that can differ is 0.
        may_be_empty = {atom.example for atom in trials.dynamic_sizes(shapes)} == {1}
        tried = trials.trials(shapes, None, real, self._sizes_that_fit(method, shapes))
        for place, (description, given) in enumerate(tried):
            arguments = with_its_numbers(method, given)
            tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
            is_empty = any(not x.numel() for x in tensors) and not may_be_empty
            if description not in skipped and not is_empty:
                yield Call(method, description, arguments)
            integers = {id(x) for x in tensors if not (x.is_floating_point() or x.is_complex())}
            if integers and not place:  # a mask that hides nothing
                ones = [torch.ones_like(x) if id(x) in integers else x for x in arguments]
                yield Call(method, "inputs of ones", ones)

    def _sizes_that_fit(self, method: Program, shapes: Program) -> dict[str, int]:
        """Sizes small enough to run. A .pte has only bounds, so shrinking the largest is tried."""
        atoms = sorted(trials.dynamic_sizes(shapes), key=lambda atom: -atom.example)
        chosen = {atom.name: atom.example for atom in atoms}
        for atom in atoms:
            for size in (size for size in _SMALLER_SIZES if size < atom.example):
                if trials.fits(shapes, chosen):
                    return chosen
                smaller = chosen | {atom.name: size}
                given = trials.random_arguments(shapes, None, smaller, None)
                arguments = with_its_numbers(method, given)
                self.sessions += [] if self.sessions else [[]]
                if self._accepts(Call(method, f"inputs with {atom.name} = {size}", arguments)):
                    chosen = smaller
                    break
        return chosen


def with_its_numbers(method: Program, arguments: list[Any]) -> list[Any]:
    """The arguments, with each non-tensor replaced by the number that the file requires."""
    assert method.pte
    pairs = zip(method.user_inputs, arguments, strict=True)
    return [method.pte.numbers.get(value, given) if value else given for value, given in pairs]


def _orders(calls: list[list[Call]]) -> Iterator[list[Call]]:
    """Yields call orders: round robin, and if methods may share state, reversed and shuffled."""
    rounds = max(map(len, calls))
    has_memory = [bool(own[0].method.pte and own[0].method.pte.places) for own in calls]
    # A method without inputs may return state, so it is called in every round.
    calls = [
        own * rounds if is_planned and not own[0].arguments else own
        for own, is_planned in zip(calls, has_memory, strict=True)
    ]
    yield _in_turn(calls)
    if sum(has_memory) > 1:
        few = [own[:_INPUTS_IN_OTHER_ORDERS] for own in calls]
        yield _in_turn(few[::-1])
        for seed in range(_SHUFFLES):
            twice = _in_turn(few) * 2
            yield random.Random(seed).sample(twice, len(twice))


def _in_turn(calls: list[list[Call]]) -> list[Call]:
    return [call for one_round in zip_longest(*calls) for call in one_round if call]


def _is_unstable(old: LoadedPte, journal: Journal, call: Call, judged: Judged) -> bool:
    """Whether the original itself moves beyond rounding when its input moves in the last bits.

    An instance norm of an image of one colour gives nothing but magnified rounding, and NaN where
    that makes its variance negative.
    """
    if _has_state(call.method):
        return False
    generator = torch.Generator().manual_seed(0)

    def nudged(x: Any) -> Any:
        if not (isinstance(x, torch.Tensor) and x.is_floating_point()):
            return x
        noise = torch.randn(x.shape, generator=generator).to(x.dtype) * torch.finfo(x.dtype).eps
        return x.clone().add_(noise * x.abs().clamp_min(1))

    journal.note(outcome=Outcome.RUNS, call=str(call))
    results = old.call(call.method.name, list(map(nudged, call.arguments)))
    has_nan = any(isinstance(x, torch.Tensor) and x.isnan().any() for x in results)
    return has_nan or judged(results)[0] is not None


def _replay(
    sessions: list[Session],
    fixed: Loaded,
    model: Model,
    step: Step,
    journal: Journal,
    is_unstable: Callable[[Call, Judged], bool],
) -> Agreement:
    randoms, largest = random_outputs(model.programs), 0.0
    tolerance = max(map(tolerance_for, model.programs))  # state carries a method's rounding on

    def judged(call: Call, results: list[Any], actual: list[Any]) -> tuple[str | None, float]:
        name = call.method.name
        seen = (_observation(name, outputs, randoms[name]) for outputs in (results, actual))
        return judge(step.grade, tolerance, call.description, *seen)

    for session in sessions:
        fixed.unload()
        for call, results in list(session):
            name = call.method.name
            boundaries = step.edited.get(name, [])
            journal.note(outcome=Outcome.FAILS_TO_RUN, call=str(call))
            actual = fixed.call(name, across_boundary(call.arguments, boundaries, "input"))
            difference, gap = judged(call, results, across_boundary(actual, boundaries, "output"))
            if not difference:
                largest = max(largest, gap)
            elif call.description == trials.ZEROS and is_unstable(
                call, partial(judged, call, results)
            ):
                session[:] = [entry for entry in session if entry[0] is not call]
            else:
                return Agreement(difference=difference)
    fixed.unload()
    calls = [call for session in sessions for call, _ in session if not is_constant(call.method)]
    ran = list(dict.fromkeys(call.method for call in calls))
    outputs = sum(len(method.user_outputs) for method in ran)
    compared = outputs - sum(len(randoms[method.name]) for method in ran)
    unchecked = _why_unchecked(model, step, ran, randoms, fixed)
    return Agreement(len(set(map(str, calls))), outputs, compared, largest, None, unchecked)


def _observation(method: str, outputs: list[Any], randoms: set[int]) -> Observation:
    kept = ((place, output) for place, output in enumerate(outputs) if place not in randoms)
    return {f"output {place} of {method}": Snapshot(output) for place, output in kept}


def _has_state(method: Program) -> bool:
    return any(value.role is Role.BUFFER for value in method.state)


def _why_unchecked(
    model: Model, step: Step, ran: list[Program], randoms: dict[str, set[int]], file: Loaded
) -> str | None:
    """Why an edited method shows in no compared output, its own or through state another's."""
    shown = [method for method in ran if len(randoms[method.name]) < len(method.user_outputs)]
    for method in (m for m in model.programs if m.name in step.edited and not is_constant(m)):
        if method not in ran:
            return f"the runtime here cannot run {method.name} of the original"
        is_shared = any(value.is_shared for value in method.state)
        if is_shared and not file.shares_state:
            return "the runtime here cannot share state between the methods of this file"
        if method not in shown and not (is_shared and any(map(_has_state, shown))):
            why = "depends on random numbers" if method.user_outputs else "is state"
            return f"all that {method.name} computes {why}, so nothing was compared"
    return None
