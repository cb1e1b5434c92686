"""Keras models."""

# Importing them registers them with Keras, which `load_model` needs.
from tcv_keras.models.ccrcnn.model import CCRCNN
from tcv_keras.models.tcv.heads import DocumentClassifier, Siamese
from tcv_keras.models.tcv.model import EncodedText, TextConceptVector
from tcv_keras.models.tuned.model import CosineCCRCNN, NgramClassifier

__all__ = [
    "CCRCNN",
    "CosineCCRCNN",
    "DocumentClassifier",
    "EncodedText",
    "NgramClassifier",
    "Siamese",
    "TextConceptVector",
]
