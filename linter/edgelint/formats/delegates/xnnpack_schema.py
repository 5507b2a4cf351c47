"""The parts of the XNNPACK backend's schema.fbs that are read."""

from edgelint.formats.flat_tables import (
    FLOAT,
    INT,
    SHORT,
    UBYTE,
    UINT,
    ULONG,
    Table,
    child,
    children,
    number,
    numbers,
    span,
    text,
    union,
)

IS_INPUT, IS_OUTPUT = 1, 2


class XNNTensorValue(Table):
    datatype = number(0, SHORT)
    dims = numbers(2, UINT)
    constant_buffer_idx = number(3, UINT)
    external_id = number(4, UINT)
    flags = number(5, UINT)
    id_out = number(6, UINT)


class PerChannelQuant(Table):
    scale = span(0)  # where there is no buffer
    channel_dim = number(1, INT)
    scale_buffer_idx = number(2, UINT)
    num_scales = number(3, UINT)


class PerTensorQuant(Table):
    scale = number(0, FLOAT)
    zero_point = number(1, INT)


class PerTokenDynamicQuant(Table):
    pass


class PerChannelGroupQuant(Table):
    scale = span(0)
    group_size = number(2, INT)
    scale_bf16 = span(3)
    scale_buffer_idx = number(4, UINT)
    num_scales = number(5, UINT)


class XNNQuantizedTensorValue(Table):
    tensor_value = child(0, XNNTensorValue)
    quant_params = union(
        1, PerChannelQuant, PerTensorQuant, PerTokenDynamicQuant, PerChannelGroupQuant
    )


class XValue(Table):
    xvalue_union = union(0, XNNTensorValue, XNNQuantizedTensorValue)


class OutputMinMax(Table):
    output_min = number(0, FLOAT)
    output_max = number(1, FLOAT)


class XNode(Table):
    """xnnpack_nodes.py has the fields of each kind of member."""

    tag = number(0, UBYTE)
    member = child(1, Table)
    output_min_max = child(3, OutputMinMax)


class ConstantDataOffset(Table):
    offset = number(0, ULONG)
    size = number(1, ULONG)
    named_key = text(2)


class XNNGraph(Table):
    xnodes = children(1, XNode)
    xvalues = children(2, XValue)
    constant_data = children(8, ConstantDataOffset)
