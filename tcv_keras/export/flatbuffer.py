"""Rewrites the converter's TFLite file: vector tables as int8, some layers as int4, tables aligned, and metadata.

The converter's own int8 mode also rounds the inputs of every dense layer, which moves a relatedness score by 0.1.
"""

import collections
import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from tcv_keras.export.four_bits import Layer, rounded
from tcv_keras.knowledge.packing import int8_codes

_ALIGNMENT = 16


class _AlignedBuffer(schema.BufferT):
    """LiteRT maps an aligned table from the file, and warns as it copies any other."""

    def Pack(self, builder: Any) -> int:
        if self.data is not None:
            builder.Prep(_ALIGNMENT, len(self.data))
        return super().Pack(builder)


def rewrite(
    content: bytes,
    quantise: bool,
    metadata: Mapping[str, bytes] | None = None,
    four_bit_layers: Sequence[Layer] = (),
) -> bytes:
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    _narrow_kernels(model, four_bit_layers)
    if quantise:
        _quantise_tables(model)
    _drop_inner_names(model)
    # Phones and browsers find an output by its place in the description, which lists them by name.
    model.signatureDefs[0].outputs.sort(key=lambda output: output.name)
    model.subgraphs[0].outputs = [output.tensorIndex for output in model.signatureDefs[0].outputs]
    for name, value in (metadata or {}).items():
        model.metadata = [*(model.metadata or []), schema.MetadataT(name=name, buffer=len(model.buffers))]
        model.buffers.append(schema.BufferT(data=np.frombuffer(value, np.uint8)))
    for buffer in model.buffers:
        buffer.__class__ = _AlignedBuffer
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _narrow_kernels(model: schema.ModelT, layers: Sequence[Layer]) -> None:
    """Finds these layers among the file's int8 ones, and stores them as int4, two weights to a byte."""
    by_shape = collections.defaultdict(list)
    for tensor in model.subgraphs[0].tensors:
        data = model.buffers[tensor.buffer].data
        if tensor.type == schema.TensorType.INT8 and data is not None:
            by_shape[tuple(tensor.shape)].append((tensor, np.frombuffer(data, np.int8).reshape(tensor.shape)))
    for kernel, moments in layers:
        # The converter keeps no names, and it leaves a very small kernel as floats.
        if found := by_shape[kernel.T.shape]:
            tensor, rows = found.pop(np.argmax([np.corrcoef(rows[0], kernel[:, 0])[0, 1] for _, rows in found]))
            own = rows.T * tensor.quantization.scale
            # It may also have moved a layer norm's factors from the inputs into the kernel.
            undone = (own * kernel).sum(axis=1) / (np.square(own).sum(axis=1) + 1e-12)
            codes, tensor.quantization.scale = rounded(Layer(own, moments * np.outer(undone, undone)))
            halves = codes.T.ravel().view(np.uint8) & 15
            model.buffers[tensor.buffer].data, tensor.type = halves[::2] | halves[1::2] << 4, schema.TensorType.INT4


def _drop_inner_names(model: schema.ModelT) -> None:
    """The converter names a tensor after every op that went into it, which takes half a megabyte with an encoder."""
    for graph in model.subgraphs:
        for index in set(range(len(graph.tensors))) - {*graph.inputs, *graph.outputs}:
            graph.tensors[index].name = b""


def _quantise_tables(model: schema.ModelT) -> None:
    """Changes each gather from a constant float matrix into a gather of int8, and a dequantisation."""
    graph = model.subgraphs[0]
    codes = [flatbuffer_utils.get_builtin_code_from_operator_code(code) for code in model.operatorCodes]
    gathers = {op.inputs[0] for op in graph.operators if codes[op.opcodeIndex] == schema.BuiltinOperator.GATHER}
    others = {
        index for op in graph.operators if codes[op.opcodeIndex] != schema.BuiltinOperator.GATHER for index in op.inputs
    }
    owners = collections.Counter(tensor.buffer for each in model.subgraphs for tensor in each.tensors)
    steps = {}
    for index in gathers - others:
        table = graph.tensors[index]
        buffer = model.buffers[table.buffer]
        is_matrix = table.type == schema.TensorType.FLOAT32 and len(table.shape) == 2
        if is_matrix and buffer.data is not None and owners[table.buffer] == 1:
            values, steps[index] = int8_codes(np.frombuffer(buffer.data, np.float32))
            buffer.data = values.view(np.uint8)
            _mark_int8(table, steps[index])

    dequantize = schema.OperatorCodeT()
    dequantize.builtinCode = dequantize.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    dequantize.version = 2
    model.operatorCodes.append(dequantize)
    operators = []
    for operator in graph.operators:
        operators.append(operator)
        if len(operator.inputs) and operator.inputs[0] in steps:
            gathered = copy.copy(graph.tensors[operator.outputs[0]])
            gathered.name += b"/int8"
            _mark_int8(gathered, steps[operator.inputs[0]])
            restore = schema.OperatorT()
            restore.opcodeIndex = len(model.operatorCodes) - 1
            restore.inputs, restore.outputs = [len(graph.tensors)], operator.outputs
            operator.outputs = restore.inputs
            graph.tensors.append(gathered)
            operators.append(restore)
    graph.operators = operators


def _mark_int8(tensor: schema.TensorT, step: float) -> None:
    tensor.type = schema.TensorType.INT8
    tensor.quantization = schema.QuantizationParametersT()
    tensor.quantization.scale, tensor.quantization.zeroPoint = [step], [0]
