"""The Keras layers of both papers, and those that the models add. The layers named here are public."""

from tcv_keras.layers.class_scores import Calibration, ClassCosines
from tcv_keras.layers.concept_attention import ConceptAttention
from tcv_keras.layers.conceptualizer import Conceptualizer
from tcv_keras.layers.context import BidirectionalGRU
from tcv_keras.layers.convolution import ConvolutionPool
from tcv_keras.layers.relatedness import RelatednessHead
from tcv_keras.layers.skip_gram import SkipGram
from tcv_keras.layers.table_layers import VectorTable
from tcv_keras.layers.text_inference import TextInference
from tcv_keras.layers.units import UnitPool

__all__ = [
    "BidirectionalGRU",
    "Calibration",
    "ClassCosines",
    "ConceptAttention",
    "Conceptualizer",
    "ConvolutionPool",
    "RelatednessHead",
    "SkipGram",
    "TextInference",
    "UnitPool",
    "VectorTable",
]
