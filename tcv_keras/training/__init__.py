"""What the families share in training: the loop, batches, the linear model, calibration and distilling."""
