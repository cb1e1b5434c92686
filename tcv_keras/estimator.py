"""The classifier as a scikit-learn estimator."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tcv_keras import api
from tcv_keras.data.classes import read_classes
from tcv_keras.data.columns import Columns
from tcv_keras.data.examples import Examples
from tcv_keras.data.frames import is_frame
from tcv_keras.data.labels import label_key
from tcv_keras.data.lists import dataset_from_lists, text_rows
from tcv_keras.data.user_files import stream_texts
from tcv_keras.errors import InputError, naming_arguments
from tcv_keras.files.dialect import reading_as
from tcv_keras.startup import load_tensorflow, refuse_forked_process


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Takes the settings of `tcv_keras.fit`. It learns from all the texts and writes no folder, unless given `out`.

    >>> classifier = TextClassifier(kb="wordnet,products.csv").fit(texts, labels)
    >>> classifier.predict(["My Vellix is not working."])
    array(['printing'], dtype='<U8')
    """

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def __getattr__(self, name: str) -> Any:
        """A setting is an attribute too, as in any estimator."""
        try:
            return vars(self)["_settings"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._settings)

    def set_params(self, **settings: Any) -> Self:
        self._settings = self._settings | settings
        return self

    @naming_arguments()
    def fit(self, X: Any, y: Any) -> Self:
        """`X` has texts, or is a data frame. `y` has a label for each, or a row of 0 and 1 with a column a class."""
        texts, given = self._texts(X), np.asarray(y.toarray() if hasattr(y, "toarray") else y)
        given = given[:, 0] if given.shape[1:] == (1,) else given
        labels = y if is_frame(y) and given.ndim == 2 else given
        names = {label for row in dataset_from_lists(texts, labels).train.labels or () for label in row}
        if given.ndim == 2:
            self.classes_ = np.arange(given.shape[1])
            keys = list(map(label_key, map(str, getattr(y, "columns", self.classes_))))
        else:
            self.classes_ = np.unique(given)
            keys = [label_key(str(name)) for name in self.classes_.tolist()]
            if set(keys) != set(map(label_key, names)) or len(keys) != len(names):
                raise InputError("Give each text one label, spelt the same each time, or give a matrix of 0 and 1.")
        listed = read_classes(self._settings["classes"]) if self._settings.get("classes") is not None else {}
        if extra := [name for name in listed if label_key(name) not in keys]:
            raise InputError(f"`y` has no example of {extra[0]!r}. Add one, or train with `tcv_keras.fit`.")
        self.model_ = self._trained(texts, labels, sorted(names))
        self._columns = np.equal.outer(list(map(label_key, self.model_.labels)), keys).astype(np.float32)
        self.__dict__.pop("_answer", None)
        return self

    @naming_arguments()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities [texts, classes], in the order of `classes_`."""
        check_is_fitted(self)
        return self._answer(self._texts(X))["probabilities"] @ self._columns

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return (probabilities >= 0.5).astype(int) if self.model_.multi_label else self.classes_[probabilities.argmax(1)]

    def _texts(self, X: Any) -> list[str]:
        if is_frame(X):
            columns = self._settings.get("columns") or Columns(text=self._settings.get("text_column"))
            return [text for (text,) in stream_texts(X, columns, pairs=False)]
        return [text for (text,) in text_rows(X, 1)]

    def _trained(self, texts: list[str], labels: Any, names: list[str]) -> Any:
        settings = {name: value for name, value in self._settings.items() if name not in ("columns", "text_column")}
        settings.setdefault("classes", names)  # A fold may leave a class only one example.
        if settings.get("out"):
            return api.fit(texts, labels, **settings).keras_model
        refuse_forked_process()
        load_tensorflow()
        from tcv_keras.experiments.launch import Source, prepare
        from tcv_keras.experiments.runner import train_in_memory

        source = Source(texts, labels, data_dir=settings.pop("data_dir", None), classes=settings.pop("classes"))
        dialect = [settings.pop(name, None) for name in ("encoding", "separator", "header")]
        recipe_name = settings.pop("recipe", "default")
        kept = {name: value for name, value in settings.items() if name not in ("out", "overwrite")}
        with reading_as(*dialect):
            dataset, resolve = prepare(source, recipe_name, api.frames_as_files(kept))
            return train_in_memory(dataclasses.replace(dataset, test=Examples([], [])), resolve(), source.folder)

    @functools.cached_property
    def _answer(self) -> Any:
        from tcv_keras.models.inference import OverTexts

        return OverTexts(self.model_.conceptualizer, self.model_.answer)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_answer"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.classifier_tags.multi_label = True
        return tags
