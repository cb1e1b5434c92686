"""The papers' CCRCNN, on one vector for each word."""

from tcv_keras.models.ccrcnn.model import CCRCNN

__all__ = ["CCRCNN"]
