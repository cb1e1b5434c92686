"""A base for layers that are made from arrays."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import keras
import numpy as np

# An array; or, in a saved config, its shape and dtype, with the values to follow as weights.
Table = np.ndarray | Mapping[str, Any]


class Composite:
    """Lets a config hold layers, which Keras serialises by itself but does not restore."""

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        restore = keras.saving.deserialize_keras_object
        return cls(**{name: restore(value) for name, value in config.items()})


class TableLayer(Composite, keras.layers.Layer):
    """Keeps arrays as weights, so that they travel inside model.keras and a SavedModel."""

    def __init__(self, tables: Mapping[str, Table], tunable: Collection[str] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tables = {name: self._add_table(name, tables[name], name in tunable) for name in sorted(tables)}
        self.built = True

    def _add_table(self, name: str, table: Table, trainable: bool) -> keras.Variable:
        if not isinstance(table, np.ndarray):
            return self.add_weight(table["shape"], "zeros", table["dtype"], trainable=trainable, name=name)
        dtype = "float32" if table.dtype.kind == "f" else table.dtype.name
        return self.add_weight(
            table.shape, lambda *_, **__: np.asarray(table, dtype), dtype, trainable=trainable, name=name
        )

    def array(self, name: str) -> np.ndarray:
        return self.tables[name].numpy()

    def table_specs(self) -> dict[str, dict[str, Any]]:
        return {name: {"shape": list(table.shape), "dtype": table.dtype} for name, table in self.tables.items()}
