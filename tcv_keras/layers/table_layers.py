"""The base class of layers that keep arrays as weights, and `VectorTable`, which looks vectors up by id."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tcv_keras.knowledge.packing import narrowed, renumbering
from tcv_keras.layers.indexing import take

# A table is an array. In a saved config it is the array's shape and dtype, and the values are loaded as weights.
Table = np.ndarray | Mapping[str, Any]


class Composite:
    """Makes a layer's config from its constructor, each of whose arguments must be kept as an attribute of that name.

    The config may hold other layers, which Keras serialises by itself but does not restore.
    """

    def get_config(self) -> dict[str, Any]:
        return self._config_of(type(self))

    def _config_of(self, owner: type[Any], **given: Any) -> dict[str, Any]:
        """Returns the layer's name and its arguments to `owner`'s constructor. Those `given` need no attribute."""
        names = ["name", *inspect.getfullargspec(owner.__init__).args[1:]]
        return {name: given[name] if name in given else self._argument(name) for name in names}

    def _argument(self, name: str) -> Any:
        value = getattr(self, name)
        return list(value) if isinstance(value, tuple | list) else value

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

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: table.numpy() for name, table in self.tables.items()}

    def tensors(self) -> dict[str, tf.Tensor]:
        return {name: table.value for name, table in self.tables.items()}

    def _argument(self, name: str) -> Any:
        """A constructor takes its tables either all together as `tables`, or each by its own name."""
        if name == "tables":
            return self.table_specs()
        return self.table_specs()[name] if name in self.tables else super()._argument(name)

    def table_specs(self) -> dict[str, dict[str, Any]]:
        return {name: {"shape": list(table.shape), "dtype": table.dtype} for name, table in self.tables.items()}


@keras.saving.register_keras_serializable("tcv_keras")
class VectorTable(TableLayer):
    """Maps ids [...] to `vectors[rows[ids]]` [..., width], so that several ids can share one vector.

    Args:
        rows: Each id's row in `vectors`.
        vectors: The table [rows, width]. Row 0 must be zero, and stays so when tuned.
        tunable: Whether training changes the vectors.

    >>> table = VectorTable(rows=np.array([0, 1, 1]), vectors=np.array([[0.0, 0.0], [3.0, 4.0]]))
    >>> table(tf.constant([2, 0])).numpy().tolist()
    [[3.0, 4.0], [0.0, 0.0]]
    """

    def __init__(self, rows: Table, vectors: Table, tunable: bool = False, **kwargs: Any) -> None:
        super().__init__(
            {"rows": narrowed(rows) if isinstance(rows, np.ndarray) else rows, "vectors": vectors},
            tunable=["vectors"] if tunable else [],
            **kwargs,
        )
        self.tunable = tunable
        self.width = self.tables["vectors"].shape[1]

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        rows = take(self.tables["rows"], ids)
        vectors = tf.gather(self.tables["vectors"].value, rows)
        return vectors * tf.expand_dims(tf.cast(rows > 0, tf.float32), -1) if self.tunable else vectors

    def subset(self, ids: np.ndarray) -> "VectorTable":
        """The table of the marked ids alone, renumbered."""
        rows = self.array("rows")[ids]
        used = np.isin(np.arange(self.tables["vectors"].shape[0]), np.append(rows, 0))
        return VectorTable(renumbering(used)[rows], self.array("vectors")[used], self.tunable)
