"""ExecuTorch 1.6's schemas for .pte and .bpte, and what is read of the one for .ptd."""

from edgelint.formats.flat_tables import (
    BOOL,
    BYTE,
    DOUBLE,
    INT,
    LONG,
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


class AllocationDetails(Table):
    memory_id = number(0, UINT)
    memory_offset_low = number(1, UINT)
    memory_offset_high = number(2, UINT)


class ExtraTensorInfo(Table):
    mutable_data_segments_idx = number(0, ULONG)
    fully_qualified_name = text(1)
    location = number(2, BYTE)
    device_type = number(3, BYTE)
    device_index = number(4, BYTE)


class Tensor(Table):
    scalar_type = number(0, BYTE)
    storage_offset = number(1, INT)
    sizes = numbers(2, INT)
    dim_order = numbers(3, UBYTE)
    requires_grad = number(4, BOOL)
    data_buffer_idx = number(5, UINT)
    allocation_info = child(6, AllocationDetails)
    layout = number(7, BYTE)
    shape_dynamism = number(8, BYTE)
    extra_tensor_info = child(9, ExtraTensorInfo)


class Null(Table):
    pass


class Int(Table):
    int_val = number(0, LONG)


class Bool(Table):
    bool_val = number(0, BOOL)


class Double(Table):
    double_val = number(0, DOUBLE)


class String(Table):
    string_val = text(0)


class IntList(Table):
    items = numbers(0, LONG)


class DoubleList(Table):
    items = numbers(0, DOUBLE)


class BoolList(Table):
    items = numbers(0, BOOL)


class TensorList(Table):
    items = numbers(0, INT)


class OptionalTensorList(Table):
    items = numbers(0, INT)


_LISTS = (IntList, DoubleList, BoolList, TensorList, OptionalTensorList)  # in the union's order


class EValue(Table):
    val = union(0, Null, Int, Bool, Double, Tensor, String, *_LISTS)


class Operator(Table):
    name = text(0)
    overload = text(1)


class KernelCall(Table):
    op_index = number(0, INT)
    args = numbers(1, INT)


class DelegateScratch(Table):
    allocation = child(0, AllocationDetails)
    size = number(1, ULONG)


class DelegateCall(Table):
    delegate_index = number(0, INT)
    args = numbers(1, INT)
    scratch = children(2, DelegateScratch)


class MoveCall(Table):
    move_from = number(0, INT)
    move_to = number(1, INT)


class JumpFalseCall(Table):
    cond_value_index = number(0, INT)
    destination_instruction = number(1, INT)


class FreeCall(Table):
    value_index = number(0, INT)


class Instruction(Table):
    instr_args = union(0, KernelCall, DelegateCall, MoveCall, JumpFalseCall, FreeCall)


class Frame(Table):
    filename = text(0)
    lineno = number(1, INT)
    name = text(2)
    context = text(3)


class FrameList(Table):
    items = children(0, Frame)


class BackendDelegateDataReference(Table):
    location = number(0, BYTE)
    index = number(1, UINT)


class CompileSpec(Table):
    key = text(0)
    value = span(1)


class BackendDelegate(Table):
    id = text(0)
    processed = child(1, BackendDelegateDataReference)
    compile_specs = children(2, CompileSpec)


class Chain(Table):
    inputs = numbers(0, INT)
    outputs = numbers(1, INT)
    instructions = children(2, Instruction)
    stacktrace = children(3, FrameList)


class ContainerMetadata(Table):
    encoded_inp_str = text(0)
    encoded_out_str = text(1)


class NonConstBufferDevice(Table):
    buffer_idx = number(0, INT)
    device_type = number(1, BYTE)
    device_index = number(2, BYTE)


class ExecutionPlan(Table):
    name = text(0)
    container_meta_type = child(1, ContainerMetadata)
    values = children(2, EValue)
    inputs = numbers(3, INT)
    outputs = numbers(4, INT)
    chains = children(5, Chain)
    operators = children(6, Operator)
    delegates = children(7, BackendDelegate)
    non_const_buffer_sizes = numbers(8, LONG)
    non_const_buffer_device = children(9, NonConstBufferDevice)


class Buffer(Table):
    storage = span(0)


class BackendDelegateInlineData(Table):
    data = span(0)


class DataSegment(Table):
    offset = number(0, ULONG)
    size = number(1, ULONG)


class SubsegmentOffsets(Table):
    segment_index = number(0, UINT)
    offsets = numbers(1, ULONG)


class TensorLayout(Table):
    scalar_type = number(0, BYTE)
    sizes = numbers(1, INT)


class NamedData(Table):
    key = text(0)
    segment_index = number(1, UINT)


class NamedTensor(Table):
    key = text(0)
    segment_index = number(1, UINT)
    tensor_layout = child(2, TensorLayout)


class FlatTensor(Table):
    segments = children(1, DataSegment)
    named_data = children(2, NamedTensor)


class BundledTensor(Table):
    scalar_type = number(0, BYTE)
    sizes = numbers(1, INT)
    data = span(2)
    dim_order = numbers(3, UBYTE)


class BundledValue(Table):
    val = union(0, BundledTensor, Int, Bool, Double)


class BundledTestCase(Table):
    inputs = children(0, BundledValue)
    expected_outputs = children(1, BundledValue)


class BundledTestSuite(Table):
    method_name = text(0)
    test_cases = children(1, BundledTestCase)


class BundledProgram(Table):
    version = number(0, UINT)
    method_test_suites = children(1, BundledTestSuite)
    program = span(2)


class Program(Table):
    version = number(0, UINT)
    execution_plan = children(1, ExecutionPlan)
    constant_buffer = children(2, Buffer)
    backend_delegate_data = children(3, BackendDelegateInlineData)
    segments = children(4, DataSegment)
    constant_segment = child(5, SubsegmentOffsets)
    mutable_data_segments = children(6, SubsegmentOffsets)
    named_data = children(7, NamedData)
