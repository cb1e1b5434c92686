"""Keras models."""

# Importing them registers them with Keras, which `load_model` needs.
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.cosine_ccrcnn import CosineCCRCNN
from tcv_keras.models.document_classifier import DocumentClassifier
from tcv_keras.models.encoded_text import EncodedText
from tcv_keras.models.ngram_classifier import NgramClassifier
from tcv_keras.models.siamese import Siamese
from tcv_keras.models.text_concept_vector import TextConceptVector

__all__ = [
    "CCRCNN",
    "CosineCCRCNN",
    "DocumentClassifier",
    "EncodedText",
    "NgramClassifier",
    "Siamese",
    "TextConceptVector",
]
