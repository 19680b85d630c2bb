"""Video instance segmentation on Mask2Former. Parameter names follow the authors' checkpoints."""
