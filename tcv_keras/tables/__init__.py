"""The rows and columns of users' files, in and out. Nothing here imports TensorFlow."""
