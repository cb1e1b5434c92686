"""Each model that a recipe trains becomes a TFLite file which answers as the model does."""

import pytest
from bare_training import LABELS, TEXTS, train

from tcv_keras.data.in_memory import dataset_from_lists
from tcv_keras.export.lite_engine import LiteEngine
from tcv_keras.export.run_files import shipped_engine

CLASSES, UNLABELLED = (TEXTS, LABELS), (TEXTS, None)
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True)), [1 + at % 5 for at in range(len(TEXTS))]
CCRCNN, TCV = {"model": "ccrcnn", "filters": 8, "context_units": 8}, {"model": "tcv", "dimensions": 8}


# The fixtures of the other tests cover the defaults.
@pytest.mark.parametrize(
    ("data", "recipe", "settings"),
    [
        (CLASSES, "paper", CCRCNN),
        (CLASSES, "paper", CCRCNN | {"kb": "none"}),
        (CLASSES, "paper", TCV),
        (CLASSES, "small", TCV),
        (PAIRS, "paper", TCV),
        (UNLABELLED, "paper", TCV),
    ],
)
def test_the_model_answers_from_its_file(data, recipe, settings):
    model, _ = train(*data, recipe, epochs=1, **settings)
    assert isinstance(shipped_engine(model, dataset_from_lists(*data).train), LiteEngine)


def test_a_list_that_got_no_weight_converts_too():
    model, _ = train(TEXTS, LABELS, "small", epochs=1, **CCRCNN)
    (source,) = model.ancestors
    source.factor = 0.0
    assert isinstance(shipped_engine(model, dataset_from_lists(*CLASSES).train), LiteEngine)
