"""Files on disk: the cache, downloads, tables and safe writing. Nothing here imports TensorFlow."""
