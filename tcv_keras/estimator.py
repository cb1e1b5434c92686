"""The classifier as a scikit-learn estimator."""

import dataclasses
import functools
import inspect
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from tcv_keras import api
from tcv_keras.answering.answerer import Answerer
from tcv_keras.answering.engines import engine_answerer
from tcv_keras.data.classes import read_classes
from tcv_keras.data.examples import Examples
from tcv_keras.data.in_memory import dataset_from_lists, text_rows
from tcv_keras.data.user_files import stream_texts
from tcv_keras.errors import InputError
from tcv_keras.jobs.source import Source, announced_plan, options_of, prepare
from tcv_keras.plan.options import FIELDS
from tcv_keras.process.threads import refuse_forked_process
from tcv_keras.startup import load_tensorflow
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.frames import is_frame
from tcv_keras.tables.labels import label_key
from tcv_keras.tables.text_files import Dialect

_PARAMETERS = (
    *("recipe", "classes", "out", "overwrite", "data_dir", "columns", "text_column", "random_state"),
    *vars(Dialect()),
    *FIELDS,
)


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Takes the settings of `tcv_keras.fit`. It learns from all the texts and writes no folder, unless given `out`.

    Args:
        random_state: scikit-learn's name for `seed`.
        settings: The keywords of `tcv_keras.fit`, but for test data and label columns. None stands for the default.

    >>> classifier = TextClassifier(kb="wordnet,products.csv").fit(texts, labels)
    >>> classifier.predict(["My Vellix is not working."])
    array(['printing'], dtype='<U8')
    """

    def __init__(self, **settings: Any) -> None:
        if unknown := settings.keys() - _PARAMETERS:
            raise TypeError(f"TextClassifier has no setting {min(unknown)!r}. `tcv train --helpfull` lists them.")
        for name in _PARAMETERS:
            setattr(self, name, settings.get(name))

    # scikit-learn reads an estimator's parameters from this signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD),
            *(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in _PARAMETERS),
        ]
    )

    @property
    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params(deep=False).items() if value is not None}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`X` has texts, or is a data frame. `y` has a label for each, or a row of 0 and 1 with a column a class."""
        if y is None:
            raise InputError("TextClassifier requires y to be passed, but the target y is None. Give the labels.")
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
        classes = self._settings.get("classes")
        listed = {} if classes is None else read_classes(classes, Dialect.taken_from(self._settings))
        if extra := [name for name in listed if label_key(name) not in keys]:
            raise InputError(f"`y` has no example of {extra[0]!r}. Add one, or train with `tcv_keras.fit`.")
        self.model_ = self._trained(texts, labels, sorted(names), sample_weight)
        self._columns = np.equal.outer(list(map(label_key, self.model_.labels)), keys).astype(np.float32)
        self.__dict__.pop("_answerer", None)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities [texts, classes], in the order of `classes_`."""
        check_is_fitted(self)
        return self._answerer.probabilities(self._texts(X)) @ self._columns

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return (probabilities >= 0.5).astype(int) if self.model_.multi_label else self.classes_[probabilities.argmax(1)]

    def _texts(self, X: Any) -> list[str]:
        if is_frame(X):
            columns = self._settings.get("columns") or Columns(text=self._settings.get("text_column"))
            return [text for (text,) in stream_texts(X, columns, pairs=False)]
        return [text for (text,) in text_rows(X, 1)]

    def _trained(self, texts: list[str], labels: Any, names: list[str], weights: Any) -> Any:
        settings = {name: value for name, value in self._settings.items() if name not in ("columns", "text_column")}
        settings.setdefault("classes", names)  # A fold may leave a class only one example.
        if (state := settings.pop("random_state", None)) is not None:
            seed = state if isinstance(state, Integral) else check_random_state(state).randint(2**30)
            settings = {"seed": seed, "split_seed": seed} | settings
        if settings.get("out"):
            return api.fit(texts, labels, sample_weight=weights, **settings).keras_model
        refuse_forked_process()
        load_tensorflow()
        from tcv_keras.jobs.train import train_in_memory

        dialect = Dialect.taken_from(settings)
        places = {name: settings.pop(name, None) for name in ("data_dir", "classes")}
        source = Source(texts, labels, weights=weights, dialect=dialect, **places)
        recipe = settings.pop("recipe", None)
        with options_of(recipe, {name: value for name, value in settings.items() if name in FIELDS}) as options:
            dataset, facts = prepare(source, options)
            untested = dataclasses.replace(dataset, test=Examples([], []))
            return train_in_memory(source, untested, announced_plan(options, facts))

    @functools.cached_property
    def _answerer(self) -> Answerer:
        from tcv_keras.inference.predictor import Predictor
        from tcv_keras.inference.verdicts import NO_THRESHOLD

        return engine_answerer(Predictor(self.model_), "plain_text", NO_THRESHOLD)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_answerer"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.classifier_tags.multi_label = True
        tags.input_tags.two_d_array = False
        return tags
