"""The example in each public layer's docstring runs, and prints what it shows."""

import doctest

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT

from tcv_keras import layers


@pytest.mark.parametrize("name", layers.__all__)
def test_a_public_layers_example_runs(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    layer = getattr(layers, name)
    names = {"np": np, "tf": tf, "keras": keras, name: layer}
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(layer.__doc__, names, name, None, 0))
    assert result.attempted
    assert not result.failed
