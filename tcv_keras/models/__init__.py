"""The Keras models. Importing this registers all that `load_model` needs."""

import tcv_keras.encoders.first_tokenizers  # noqa: F401
from tcv_keras.models.ccrcnn import CCRCNN
from tcv_keras.models.earlier_classifiers import CosineCCRCNN
from tcv_keras.models.tcv_heads import DocumentClassifier, Siamese
from tcv_keras.models.text_concept_vector import EncodedText, TextConceptVector
from tcv_keras.models.tuned import NgramClassifier, TunedClassifier

__all__ = [
    "CCRCNN",
    "CosineCCRCNN",
    "DocumentClassifier",
    "EncodedText",
    "NgramClassifier",
    "Siamese",
    "TextConceptVector",
    "TunedClassifier",
]
