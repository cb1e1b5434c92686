"""Every setting of a training run, and the named sets of them. Importing this does not import TensorFlow."""

from tcv_keras.plan.named import RECIPES, default_model, resolve
from tcv_keras.plan.settings import DEFAULT_VECTORS, MODELS, Recipe

__all__ = ["DEFAULT_VECTORS", "MODELS", "RECIPES", "Recipe", "default_model", "resolve"]
