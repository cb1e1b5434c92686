"""A TensorFlow Datasets builder for each benchmark."""

import os

# Before TensorFlow loads: its Google Cloud Storage client otherwise probes a metadata address.
os.environ.setdefault("NO_GCE_CHECK", "true")
