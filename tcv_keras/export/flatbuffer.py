"""Edits a TFLite file: its constants, its outputs and its description. It needs no TensorFlow."""

import collections
import copy
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from tcv_keras.export.edge import METADATA_NAME
from tcv_keras.knowledge.packing import int8_codes

_ALIGNMENT = 16
_NAMED_TENSORS, _RUNTIME = "tcv_keras_tensors", "min_runtime_version"  # These are further entries of the metadata.
# A dense layer with a step for each output needs this version of its op, which came with this runtime.
_DENSE_VERSION, _DENSE_RUNTIME = 12, (2, 17, 0)
_OPS = schema.BuiltinOperator


class _AlignedBuffer(schema.BufferT):
    """LiteRT maps an aligned table from the file, and warns as it copies any other."""

    def Pack(self, builder: Any) -> int:
        if self.data is not None:
            builder.Prep(_ALIGNMENT, len(self.data))
        return super().Pack(builder)


class Flatbuffer:
    """`named` has the tensor of each input and output that the converter was given, even if the file now hides it."""

    def __init__(self, content: bytes) -> None:
        self._model = flatbuffer_utils.convert_bytearray_to_object(content)
        self._graph, self._signature = self._model.subgraphs[0], self._model.signatureDefs[0]
        self._metadata = {entry.name.decode(): entry.buffer for entry in self._model.metadata}
        self.description: dict[str, Any] = json.loads(self._read_metadata(METADATA_NAME) or "{}")
        self.named: dict[str, int] = json.loads(self._read_metadata(_NAMED_TENSORS) or "{}")

    def take_converted(self, description: dict[str, Any]) -> None:
        """Gives a file that comes from the converter its `description` and its `named` tensors."""
        ends = (*self._signature.inputs, *self._signature.outputs)
        self.description, self.named = description, {end.name.decode(): end.tensorIndex for end in ends}
        # The converter names a tensor after every op that went into it, which takes half a megabyte with an encoder.
        for graph in self._model.subgraphs:
            for index in set(range(len(graph.tensors))) - {*graph.inputs, *graph.outputs}:
                graph.tensors[index].name = b""

    def content(self, description: Mapping[str, Any]) -> bytes:
        self._write_metadata(METADATA_NAME, json.dumps(description))
        self._write_metadata(_NAMED_TENSORS, json.dumps(self.named, sort_keys=True))
        for buffer in self._model.buffers:
            buffer.__class__ = _AlignedBuffer
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self._model))

    def shape(self, index: int) -> list[int]:
        """An axis whose size depends on the text has -1."""
        tensor = self._graph.tensors[index]
        return list(map(int, tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature))

    def set_constant(self, name: str, values: np.ndarray | np.generic) -> None:
        """Gives a named tensor its values. If it was an input, it no longer is."""
        index = self.named[name]
        tensor = self._graph.tensors[index]
        if index in self._graph.inputs:
            self._graph.inputs = [each for each in self._graph.inputs if each != index]
            self._signature.inputs = [each for each in self._signature.inputs if each.tensorIndex != index]
            tensor.buffer = self._add_buffer()
        self._model.buffers[tensor.buffer].data = np.ravel(values).view(np.uint8)

    def set_kernel(self, name: str, codes: np.ndarray, steps: np.ndarray) -> None:
        """Makes an input the matrix of its dense layer, as `codes` [outputs, inputs] that count in `steps` [outputs].

        Codes from -7 to 7 are stored two to a byte. The layer also rounds each piece's inputs, by their own range.
        """
        index, is_narrow = self.named[name], np.abs(codes).max() <= 7 and codes.size % 2 == 0
        halves = codes.ravel().view(np.uint8) & 15
        self.set_constant(name, halves[::2] | halves[1::2] << 4 if is_narrow else codes)
        _mark(self._graph.tensors[index], schema.TensorType.INT4 if is_narrow else schema.TensorType.INT8, steps)
        for layer in self._uses[index]:  # A model of pairs has the layer once for each text.
            layer.builtinOptions.asymmetricQuantizeInputs = True
            self._model.operatorCodes[layer.opcodeIndex].version = _DENSE_VERSION
        needed = tuple(map(int, re.findall(rb"\d+", self._read_metadata(_RUNTIME))))
        self._write_metadata(_RUNTIME, ".".join(map(str, max(needed, _DENSE_RUNTIME))))
        del self.named[name]

    def quantise_tables(self) -> None:
        """Changes each gather from a constant float matrix into a gather of int8, and a dequantisation.

        A table of small whole numbers gets one byte for each, which loses nothing.
        """
        graph, buffers = self._graph, self._model.buffers
        owners = collections.Counter(tensor.buffer for each in self._model.subgraphs for tensor in each.tensors)
        restoring = {}
        for index, ops in self._uses.items():
            table = graph.tensors[index]
            is_own = buffers[table.buffer].data is not None and owners[table.buffer] == 1
            if not (is_own and all(self._kind(op) == _OPS.GATHER for op in ops)):
                continue
            if table.type == schema.TensorType.INT16:
                self._narrow(table, [op.outputs[0] for op in ops])
            if table.type != schema.TensorType.FLOAT32 or len(table.shape) != 2:
                continue
            codes, step = int8_codes(np.frombuffer(buffers[table.buffer].data, np.float32))
            buffers[table.buffer].data = codes.view(np.uint8)
            _mark(table, schema.TensorType.INT8, [step])
            for op in ops:
                graph.tensors.append(gathered := copy.copy(graph.tensors[op.outputs[0]]))
                _mark(gathered, schema.TensorType.INT8, [step])
                restoring[id(op)] = self._operator(_OPS.DEQUANTIZE, [len(graph.tensors) - 1], op.outputs[0], 2)
                op.outputs = [len(graph.tensors) - 1]
        graph.operators = [each for op in graph.operators for each in (op, restoring.get(id(op))) if each]

    def fixed(self, index: int, shape: Sequence[int]) -> int:
        """Adds a tensor of this `shape`, which has the values of another and then zeros. Returns its index."""
        if len(shape) > 1 and any(
            gaps := [new * (old < 0 < new - 1) for old, new in zip(self.shape(index), shape, strict=True)]
        ):
            index = self._append(_OPS.PAD, index, [[0, gap] for gap in gaps])
            index = self._append(_OPS.SLICE, index, [0] * len(shape), shape)
        index = self._append(_OPS.RESHAPE, index, shape)
        self._graph.tensors[index].shape, self._graph.tensors[index].shapeSignature = list(shape), None
        return index

    def set_interface(self, outputs: Mapping[str, int], input_bytes: int | None) -> None:
        """With `input_bytes`, the inputs get that length, and the ops that no output needs are dropped."""
        # Phones and browsers find an output by its place in the description, which lists them by name.
        self._signature.outputs = [schema.TensorMapT(name.encode(), outputs[name]) for name in sorted(outputs)]
        self._graph.outputs = [end.tensorIndex for end in self._signature.outputs]
        for name, index in outputs.items():
            self._graph.tensors[index].name = name.encode()
        if input_bytes is None:
            return
        for index in self._graph.inputs:
            self._graph.tensors[index].shape, self._graph.tensors[index].shapeSignature = [input_bytes], None
        needed, kept = set(outputs.values()), []
        for op in reversed(self._graph.operators):
            if needed.intersection(op.outputs):
                needed.update(op.inputs)
                kept.append(op)
        self._graph.operators, self.named = kept[::-1], {}

    @functools.cached_property
    def _uses(self) -> dict[int, list[Any]]:
        """The ops that read each tensor, as the converter left them."""
        uses = collections.defaultdict(list)
        for op in self._graph.operators:
            for index in map(int, op.inputs):
                uses[index].append(op)
        return uses

    def _narrow(self, table: schema.TensorT, gathered: Sequence[int]) -> None:
        buffer = self._model.buffers[table.buffer]
        values, readers = np.frombuffer(buffer.data, np.uint16), [self._uses.get(index, []) for index in gathered]
        if values.max() < 256 and all(ops and {*map(self._kind, ops)} == {_OPS.CAST} for ops in readers):
            buffer.data = values.astype(np.uint8)
            for tensor in (table, *(self._graph.tensors[index] for index in gathered)):
                tensor.type = schema.TensorType.UINT8

    def _append(self, kind: int, source: int, *arguments: Sequence[Any]) -> int:
        """Adds an op on a tensor, with constant `arguments`. Returns the index of its result."""
        tensors, inputs = self._graph.tensors, [source]
        for values in (np.array(each, np.int32) for each in arguments):
            inputs.append(len(tensors))
            buffer = self._add_buffer(values.ravel().view(np.uint8))
            tensors.append(schema.TensorT(list(values.shape), schema.TensorType.INT32, buffer, b""))
        tensors.append(result := copy.copy(tensors[source]))
        result.name = b""
        self._graph.operators.append(self._operator(kind, inputs, len(tensors) - 1))
        return len(tensors) - 1

    def _operator(self, kind: int, inputs: list[int], output: int, version: int = 1) -> schema.OperatorT:
        codes = self._model.operatorCodes
        if (kind, version) not in (known := [(self._code(code), code.version) for code in codes]):
            codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=kind, version=version, builtinCode=kind))
            known.append((kind, version))
        return schema.OperatorT(opcodeIndex=known.index((kind, version)), inputs=inputs, outputs=[output])

    _code = staticmethod(flatbuffer_utils.get_builtin_code_from_operator_code)

    def _kind(self, op: schema.OperatorT) -> int:
        return self._code(self._model.operatorCodes[op.opcodeIndex])

    def _add_buffer(self, data: np.ndarray | None = None) -> int:
        self._model.buffers.append(schema.BufferT(data=data))
        return len(self._model.buffers) - 1

    def _read_metadata(self, name: str) -> bytes:
        return bytes(self._model.buffers[self._metadata[name]].data) if name in self._metadata else b""

    def _write_metadata(self, name: str, value: str) -> None:
        if name not in self._metadata:
            self._metadata[name] = self._add_buffer()
            self._model.metadata.append(schema.MetadataT(name=name, buffer=self._metadata[name]))
        self._model.buffers[self._metadata[name]].data = np.frombuffer(value.encode(), np.uint8)


def _mark(tensor: schema.TensorT, kind: int, steps: Any) -> None:
    tensor.type = kind
    tensor.quantization = schema.QuantizationParametersT(
        scale=np.float32(steps), zeroPoint=np.zeros(len(steps), np.int64)
    )
