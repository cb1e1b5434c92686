"""An embedding table in which several ids may share a row, or have none."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.arrays import narrowed, renumbering
from tcv_keras.layers.indexing import take
from tcv_keras.layers.tables import Table, TableLayer


@keras.saving.register_keras_serializable("tcv_keras")
class VectorTable(TableLayer):
    """Maps ids [...] to `vectors[rows[ids]]` [..., width]. Row 0 is zero, and stays so when tuned."""

    def __init__(self, rows: Table, vectors: Table, tunable: bool = False, **kwargs: Any) -> None:
        super().__init__(
            {"rows": narrowed(rows) if isinstance(rows, np.ndarray) else rows, "vectors": vectors},
            tunable=["vectors"] * tunable,
            **kwargs,
        )
        self.tunable = tunable
        self.width = self.tables["vectors"].shape[1]

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        rows = take(self.tables["rows"], ids)
        vectors = tf.gather(self.tables["vectors"].value, rows)
        return vectors * tf.cast(rows > 0, tf.float32)[..., None] if self.tunable else vectors

    def subset(self, ids: np.ndarray) -> "VectorTable":
        """The table of the marked ids alone, renumbered."""
        rows = self.array("rows")[ids]
        used = np.isin(np.arange(self.tables["vectors"].shape[0]), np.append(rows, 0))
        return VectorTable(renumbering(used)[rows], self.array("vectors")[used])

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, **self.table_specs(), "tunable": self.tunable}
