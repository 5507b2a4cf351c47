"""The weights and the state of a .pte as PyTorch would hold them, each under a name."""

import hashlib
import keyword
import math
import re
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Any, NamedTuple

import torch

from edgelint.errors import ModelError
from edgelint_passes.analysis.weights import HEAVY
from edgelint_passes.ir import INT32, Graph, Model, Node, Op, Program, Role, Value, sizes
from edgelint_passes.ir.model import NOTABLE_WEIGHT_BYTES

_LAYERS = HEAVY | {Op.BATCH_NORM, Op.DEQUANTIZE, Op.PRELU}
_PART_OF_A_NAME = re.compile(r"(?!__)\w+", re.ASCII)
_TAKEN_BY_MODULES = frozenset(dir(torch.nn.Module()))


class Attribute(NamedTuple):
    name: str  # its path in the module
    role: Role
    tensor: Any


class StoredTensors:
    def __init__(self, model: Model) -> None:
        self._weights, self._numbers = model.programs[0].weights, count()
        self._by_contents: dict[Hashable, Any] = {}
        self._attributes: dict[Hashable, Attribute] = {}
        self._names = _usable_names(model)
        # Only one of the methods that share a buffer may have its name, or its first values.
        buffers = [(m, v) for m in model.programs for v in m.state if _is_a_buffer(v)]
        for method, value in sorted(buffers, key=lambda pair: not pair[1].state_name):
            self._add_buffer(_identity_of(value, method), value)

    def of(self, method: Program) -> dict[Value, Attribute]:
        """Gives some nodes of the method operands of their own, and returns what each one holds."""
        found = {
            v: self._attributes[_identity_of(v, method)] for v in method.state if _is_a_buffer(v)
        }
        for value in method.state:
            if value.users and value not in found:
                found.update(self._for_each_use(value, self._read(value)))
        for graph in method.graph.delegated_graphs:
            for value, tensor in self._of_a_delegate(graph).items():
                found.update(self._for_each_use(value, tensor))
        return found

    def _add_buffer(self, identity: Hashable, value: Value) -> None:
        if identity not in self._attributes:
            tensor = _empty(value).zero_()
            self._attributes[identity] = Attribute(self._name(value, "state"), Role.BUFFER, tensor)
        if self._weights.storage_of(value):
            held = self._attributes[identity].tensor
            held.copy_(self._read(value).reshape(held.shape))

    def _for_each_use(self, value: Value, tensor: Any) -> Iterator[tuple[Value, Attribute]]:
        """A file stores equal biases once, and XNNPACK fails on two layers that share one."""
        layers = [user for user in value.users if user.op in _LAYERS]
        is_named = value.state_name in self._names
        for layer in layers[1:] if tensor.dim() in (1, 3) and not is_named else ():
            layer.replace_input(value, own := Value(value.name, value.type))
            own.role = value.role
            yield own, self._weight(own, tensor)
        yield value, self._weight(value, tensor)

    def _weight(self, value: Value, tensor: Any) -> Attribute:
        elements = tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy()
        contents = tensor.dtype, tensor.shape, tensor.stride(), hashlib.sha256(elements).digest()
        tensor = self._by_contents.setdefault(contents, tensor)
        is_large = tensor.nbytes >= NOTABLE_WEIGHT_BYTES and tensor.dim() not in (1, 3)
        is_named = value.state_name in self._names
        identity = value.state_name if is_named else contents if is_large else value
        if identity not in self._attributes:
            # Export names the numbers and masks of the source so, and rules may rely on those.
            is_quantized = any(user.op is Op.DEQUANTIZE for user in value.users)
            is_learned = tensor.numel() > 1 and (is_quantized or tensor.is_floating_point())
            role = Role.PARAMETER if is_named or is_large or is_learned else Role.CONSTANT
            name = self._name(value, "weight" if role is Role.PARAMETER else "lifted_tensor")
            self._attributes[identity] = Attribute(name, role, tensor)
        return self._attributes[identity]

    def _name(self, value: Value, stem: str) -> str:
        if value.state_name in self._names:
            return value.state_name
        taken = {name.partition(".")[0] for name in self._names}
        return next(name for number in self._numbers if (name := f"{stem}_{number}") not in taken)

    def _of_a_delegate(self, graph: Graph) -> dict[Value, Any]:
        """Its weights, with the layouts, dtypes and zero points that its partitioner takes."""
        tensors = {
            value: self._read(value).contiguous() for value in graph.inputs if value.is_stored
        }
        for node in list(graph):
            if node.op is Op.DEQUANTIZE and node.input in tensors:
                _add_quantization(node, tensors)
            elif node.operator.title == "_clone_dim_order" and node.input in tensors:
                tensors[node.output] = tensors[node.input]
                node.unlink_inputs()
            elif node.op is Op.PRELU and node.args["weight"] in tensors:
                tensors[node.args["weight"]] = tensors[node.args["weight"]].flatten()
            elif node.op in HEAVY:
                _fit_to_the_layer(node, tensors)
            elif "pointwise" in node.operator.flags:  # a blob has no tensor without dimensions
                for value in (x for x in node.inputs if x in tensors and x.shape == (1,)):
                    is_broadcast = all(len(user.inputs) == 2 for user in value.users)
                    if is_broadcast and not all(operand in tensors for operand in node.inputs):
                        tensors[value] = tensors[value].reshape(())
        return {value: tensor for value, tensor in tensors.items() if value.users}

    def _read(self, value: Value) -> Any:
        if not value.type.nbytes and value.dtype.name != "int4":
            return _empty(value)
        data = bytearray()
        for chunk in self._weights.chunks(value):
            data += chunk
        if not data or len(data) < value.type.nbytes:
            raise ModelError(f"it lacks the elements of a weight of {value.type}")
        stored, shape = torch.frombuffer(data, dtype=torch.uint8), _shape_of(value)
        if value.dtype.name == "int4":  # two in a byte, each 8 too large, and rows of whole bytes
            pairs = torch.stack([stored & 15, stored >> 4], 1).view(shape[0], -1)
            elements = pairs[:, : math.prod(shape[1:])].to(torch.int8).sub_(8).flatten()
        else:
            elements = stored[: value.type.nbytes].view(dtype_of(value))
        return elements.as_strided(shape, list(map(sizes.largest, value.type.strides)))


def dtype_of(value: Value) -> Any:
    return getattr(torch, value.dtype.name.replace("int4", "int8"))


def _shape_of(value: Value) -> list[int]:
    return list(map(sizes.largest, value.shape))


def _empty(value: Value) -> Any:
    strides = list(map(sizes.largest, value.type.strides))
    return torch.empty_strided(_shape_of(value), strides, dtype=dtype_of(value))


def _is_a_buffer(value: Value) -> bool:
    return value.role is Role.BUFFER and value.type.nbytes > 0


def _identity_of(buffer: Value, method: Program) -> Hashable:
    assert method.pte
    place = method.pte.places.get(buffer)
    return None if buffer.is_shared else method, place or buffer.state_name or buffer


def _usable_names(model: Model) -> set[str]:
    """The names in the file that can be attributes. Export pastes them into Python source."""
    names = {value.state_name for method in model.programs for value in method.state}
    modules = {name[:end] for name in names for end, letter in enumerate(name) if letter == "."}

    def is_usable(part: str) -> bool:
        is_reserved = keyword.iskeyword(part) or part in _TAKEN_BY_MODULES
        return bool(_PART_OF_A_NAME.fullmatch(part)) and not is_reserved

    return {name for name in names - modules if all(map(is_usable, name.split(".")))}


def _add_quantization(dequantize: Node, tensors: dict[Value, Any]) -> None:
    integers, args = tensors[dequantize.input], dequantize.args
    scales = tensors[args["scales"]].float() if "scales" in args else args["scale"]
    if dequantize.input.dtype is INT32:  # a bias, which the partitioner quantizes by itself
        tensors[dequantize.output] = (integers.double() * scales).float()
        dequantize.unlink_inputs()
    elif "scales" in args:
        scales = scales.view(len(integers), -1) if "group_size" in args else scales
        dequantize.set_argument("zero_points", zeros := Value("", args["scales"].type))
        tensors[args["scales"]], tensors[zeros] = scales, torch.zeros_like(scales, dtype=torch.int8)


def _fit_to_the_layer(layer: Node, tensors: dict[Value, Any]) -> None:
    if layer.output.dtype.name == "float16":  # a blob widens some of them
        floats = (x for x in layer.inputs if x in tensors and tensors[x].is_floating_point())
        tensors.update({value: tensors[value].half() for value in floats})
    if layer.args.get("transposed") and (groups := layer.args["groups"]) > 1:
        weight = layer.args["weight"]
        weight = weight.producer.input if weight.producer else weight
        if tensors[weight].shape == weight.shape:  # a blob has the groups among the outputs
            tensors[weight] = torch.cat(tensors[weight].chunk(groups, 1))
