"""What a model is asked to do, and how its outputs are scored. It needs no TensorFlow."""
