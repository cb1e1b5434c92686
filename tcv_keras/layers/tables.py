"""A base for layers that are made from arrays."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

# An array; or, in a saved config, its shape and dtype, with the values to follow as weights.
Table = np.ndarray | Mapping[str, Any]


class TableLayer(keras.layers.Layer):
    """Keeps arrays as frozen weights, so that they travel inside model.keras and a SavedModel."""

    def __init__(self, tables: Mapping[str, Table], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tables = {name: self._add_table(name, tables[name]) for name in sorted(tables)}
        self.built = True

    def _add_table(self, name: str, table: Table) -> keras.Variable:
        if isinstance(table, np.ndarray):
            dtype = "float32" if table.dtype.kind == "f" else table.dtype.name
            return self.add_weight(
                table.shape, lambda shape, dtype: np.asarray(table, dtype), dtype, trainable=False, name=name
            )
        return self.add_weight(table["shape"], "zeros", table["dtype"], trainable=False, name=name)

    def array(self, name: str) -> np.ndarray:
        return self.tables[name].numpy()

    def table_specs(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"shape": list(table.shape), "dtype": table.dtype} for name, table in self.tables.items()
        }

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "tables": self.table_specs()}
