"""Downloads, the cache and safe writing. Nothing here imports TensorFlow."""
