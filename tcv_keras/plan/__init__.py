"""From the user's options to a plan: which model is trained, how, and why. Nothing here imports TensorFlow."""
