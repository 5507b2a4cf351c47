"""An XNNPACK blob: its ports, its weights and the graph that it computes."""

import math
import struct
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from edgelint.formats import limits
from edgelint.formats.delegates import xnnpack_schema as schema
from edgelint.formats.delegates.xnnpack_graph import GraphReader, Tensor
from edgelint.formats.delegates.xnnpack_nodes import KINDS, read_nodes
from edgelint.formats.flat_tables import CORRUPTION, Source, Table
from edgelint_passes.ir import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    INT8,
    INT32,
    UINT8,
    DType,
    Role,
    TensorType,
    Value,
    dtypes,
    sizes,
)
from edgelint_passes.ir.layouts import dense_strides
from edgelint_passes.ir.model import Delegate, Port

BACKEND = "XnnpackBackend"
_HEADER = struct.Struct("<4x4s2xI4xI")
_INT4 = DType("int4", "other", 4)
_DTYPES = {1: FLOAT32, 2: FLOAT16, 4: UINT8, 13: FLOAT32, 14: BFLOAT16, 8: _INT4, 10: _INT4}
_DTYPES |= dict.fromkeys((3, 6, 9, 11), INT8) | dict.fromkeys((5, 7, 12), INT32)
_LATER_DTYPES = {11: "qpint8", 12: "int32", 13: "pfp32", 14: "bf16"}


class Weight(NamedTuple):
    value: Value
    key: str  # among the named data of the .pte or a .ptd; without one, it is in the blob
    start: int
    size: int
    is_scales: bool = False  # of another weight


def describe(source: Source, start: int, bounds: Container[int]) -> tuple[Delegate, list[Weight]]:
    """Opaque unless the blob is laid out as ExecuTorch 1.x does it.

    A blob has only upper bounds, so a size that equals one of `bounds` is taken to be dynamic.
    """
    try:
        blob = _Blob(source, start, bounds)
    except CORRUPTION:
        return Delegate(BACKEND), []
    inputs, outputs = blob.ports(schema.IS_INPUT), blob.ports(schema.IS_OUTPUT)
    delegate = Delegate(BACKEND, list(map(blob.port, inputs)), list(map(blob.port, outputs)))
    if len(inputs) + len(outputs) <= limits.DELEGATE_PORTS:
        with suppress(*CORRUPTION):
            reader = GraphReader(BACKEND, blob.tensors)
            graph = reader.read(read_nodes(blob.root), inputs, outputs)
            given, results = (
                [blob.port(number)._replace(is_nhwc=reader.is_nhwc(number)) for number in side]
                for side in (inputs, outputs)
            )
            delegate = Delegate(BACKEND, given, results, graph)
    return delegate._replace(format_parts=blob.format_parts()), blob.weights


class _Blob:
    def __init__(self, source: Source, start: int, bounds: Container[int]) -> None:
        magic, offset, data = _HEADER.unpack_from(source.buffer, start)
        version = source.buffer[start + offset + 4 : start + offset + 8]
        if magic != b"XH00" or version not in (b"XN00", b"XN01"):
            raise ValueError("it is of another version")
        self.root = source.root(schema.XNNGraph, start + offset)
        self.tensors: dict[int, Tensor] = {}
        self.weights: list[Weight] = []
        self._constants, self._data = self.root.constant_data, start + data
        self._bounds, self._symbols = bounds, dict[int, sizes.Size]()
        self._ports: dict[int, dict[int, int]] = {schema.IS_INPUT: {}, schema.IS_OUTPUT: {}}
        self._tags, self._datatypes = {node.tag for node in self.root.xnodes}, set[int]()
        self._has_scale_buffers = False
        for entry in self.root.xvalues:
            member = entry.xvalue_union
            if isinstance(member, schema.XNNTensorValue):
                self._add(member, None)
            elif isinstance(member, schema.XNNQuantizedTensorValue) and member.tensor_value:
                self._add(member.tensor_value, member.quant_params)

    def format_parts(self) -> list[tuple[str, str]]:
        kinds = (name for tag, name in enumerate(KINDS, 1) if tag in self._tags)
        parts = [(f"XNodeUnion.XNN{name}", f"XNNPACK's node {name}") for name in kinds]
        for name in (name for number, name in _LATER_DTYPES.items() if number in self._datatypes):
            parts.append((f"XNNDatatype.xnn_datatype_{name}", f"XNNPACK's dtype {name}"))
        if self._has_scale_buffers:
            parts.append(("PerChannelQuant.scale_buffer_idx", "XNNPACK's way of storing scales"))
        if any(weight.key for weight in self.weights):
            parts.append(("ConstantDataOffset.named_key", "XNNPACK's way of storing weights"))
        return parts

    def ports(self, side: int) -> list[int]:
        return [tensor for _, tensor in sorted(self._ports[side].items())]

    def port(self, number: int) -> Port:
        dtype, shape, *_ = self.tensors[number]
        count = math.prod(map(sizes.largest, shape))
        return Port(None if dtype.kind == "other" else dtype, count or None)

    def _add(self, table: schema.XNNTensorValue, quantization: Table | None) -> None:
        number, dims, flags = table.id_out, table.dims[: limits.RANK], table.flags
        if math.prod(filter(None, dims)) >= 2**63:
            raise ValueError("a tensor is larger than any memory")
        self._datatypes.add(datatype := table.datatype)
        dtype = _DTYPES.get(datatype) or dtypes.named("unknown")
        scales = self._scales(number, quantization)
        weight = self._stored(f"t{number}", table.constant_buffer_idx, dtype, dims)
        shape = tuple(dims if weight else map(self._size, dims))
        self.tensors[number] = Tensor(dtype, shape, quantization, weight, scales)
        if flags in self._ports:
            self._ports[flags][table.external_id] = number
        elif flags:
            raise ValueError("a tensor is both an input and an output")

    def _size(self, size: int) -> sizes.Size:
        if size in self._bounds and size not in self._symbols:
            self._symbols[size] = sizes.symbol(f"<={size}", (0, size), hint=size)
        return self._symbols.get(size, size)

    def _scales(self, number: int, stated: Table | None) -> Value | None:
        if not isinstance(stated, schema.PerChannelQuant | schema.PerChannelGroupQuant):
            return None
        name, (start, count) = f"t{number}_scales", stated.scale
        dtype = FLOAT32 if isinstance(stated, schema.PerChannelQuant) else BFLOAT16
        if scales := self._stored(name, stated.scale_buffer_idx, dtype, [stated.num_scales]):
            self.weights[-1] = self.weights[-1]._replace(is_scales=True)
            self._has_scale_buffers = True
            return scales
        if not count and isinstance(stated, schema.PerChannelGroupQuant):
            start, count = stated.scale_bf16
        else:
            dtype = FLOAT32
        scales = _constant(name, dtype, [count])
        self.weights.append(Weight(scales, "", start, scales.type.nbytes, is_scales=True))
        return scales

    def _stored(self, name: str, index: int, dtype: DType, shape: list[int]) -> Value | None:
        if not 0 < index < len(self._constants):
            return None
        entry, value = self._constants[index], _constant(name, dtype, shape)
        self.weights.append(Weight(value, entry.named_key, self._data + entry.offset, entry.size))
        return value


def _constant(name: str, dtype: DType, shape: list[int]) -> Value:
    value = Value(name, TensorType(dtype, tuple(shape), dense_strides(tuple(shape))))
    value.role = Role.CONSTANT
    return value
