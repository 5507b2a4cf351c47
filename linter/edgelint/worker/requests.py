"""What the worker can be asked to do, and how a request crosses the pipe."""

from typing import IO, Any

import msgspec

from edgelint.worker.protocol import Origins, Step
from edgelint_passes.ir import dtypes
from edgelint_passes.ir.model import Boundary
from edgelint_passes.lowering.runtime import Recipe


class _Request(msgspec.Struct, tag=True):
    path: bytes  # since a file name may not be valid text


class CompareInTorch(_Request):
    fixed: bytes  # its path
    step: Step
    inputs: str | None  # a file of real ones


class CompareOnTheRuntime(CompareInTorch):
    folder: str  # for its journal
    aborting: list[str]  # the calls on which the original has ended the process
    recovered: str | None  # the programs that `fixed` was lowered from, or is


class Recover(_Request):
    destination: str


class LowerAgain(_Request):
    recovered: str
    origins: Origins
    target: str
    recipe: Recipe
    destination: str


class TimeBoth(_Request):
    new: str
    recovered: str
    inputs: str | None


class CheckInputs(_Request):
    inputs: str


class Measure(_Request):
    program: str
    inputs: str | None
    lowered: str | None  # a .pte of it that runs here


class ProfileMethod(_Request):
    method: str
    inputs: str | None


class RunSideBySide(ProfileMethod):
    earlier: bytes  # its path
    earlier_method: str


class QuantizeSamples(_Request):
    program: str
    inputs: list[Boundary]


class SaveAsEdge(_Request):
    program: str
    destination: str


class Deploy(_Request):
    program: str
    target: str
    recipe: Recipe
    folder: str  # for its journal
    inputs: str | None


class TryOnTarget(Deploy):
    is_decoding: bool  # a fix has fused its cache, so it is run over a whole decoding


Request = (
    CompareInTorch
    | CompareOnTheRuntime
    | Recover
    | LowerAgain
    | TimeBoth
    | CheckInputs
    | Measure
    | ProfileMethod
    | RunSideBySide
    | QuantizeSamples
    | SaveAsEdge
    | Deploy
    | TryOnTarget
)


def send(request: Request, pipe: IO[bytes]) -> None:
    data = msgspec.msgpack.encode(request, enc_hook=lambda dtype: dtype.name)
    pipe.writelines([len(data).to_bytes(8, "little"), data])
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """Reads the next request, or returns None once the parent process has gone."""
    data = pipe.read(int.from_bytes(pipe.read(8), "little"))
    decoder = msgspec.msgpack.Decoder(Request, dec_hook=lambda _, name: dtypes.named(name))
    return decoder.decode(data) if data else None
