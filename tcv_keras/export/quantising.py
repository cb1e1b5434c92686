"""Stores a TFLite model's vector tables, which are nearly all of its weights, as int8.

The converter's own int8 mode also rounds the inputs of every dense layer, which moves a relatedness score by 0.1.
"""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from tcv_keras.knowledge.arrays import int8_codes


def quantise_tables(model: schema.ModelT) -> None:
    """Changes each gather from a constant float matrix into a gather of int8, and a dequantisation."""
    dequantize = schema.OperatorCodeT()
    dequantize.builtinCode = dequantize.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    dequantize.version = 2
    model.operatorCodes.append(dequantize)
    graph = model.subgraphs[0]
    operators = []
    for operator in graph.operators:
        operators.append(operator)
        code = flatbuffer_utils.get_builtin_code_from_operator_code(model.operatorCodes[operator.opcodeIndex])
        if code != schema.BuiltinOperator.GATHER:
            continue
        table = graph.tensors[operator.inputs[0]]
        buffer = model.buffers[table.buffer]
        shared = sum(tensor.buffer == table.buffer for tensor in graph.tensors) > 1 or (
            sum(operator.inputs[0] in other.inputs for other in graph.operators) > 1
        )
        if buffer.data is None or table.type != schema.TensorType.FLOAT32 or len(table.shape) != 2 or shared:
            continue
        codes, step = int8_codes(np.frombuffer(buffer.data, np.float32))
        buffer.data = codes.view(np.uint8)
        gathered = copy.copy(graph.tensors[operator.outputs[0]])
        gathered.name += b"/int8"
        for tensor in (table, gathered):
            tensor.type = schema.TensorType.INT8
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [step], [0]
        restore = schema.OperatorT()
        restore.opcodeIndex = len(model.operatorCodes) - 1
        restore.inputs, restore.outputs = [len(graph.tensors)], operator.outputs
        operator.outputs = restore.inputs
        graph.tensors.append(gathered)
        operators.append(restore)
    graph.operators = operators
