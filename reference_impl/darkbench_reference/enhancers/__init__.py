"""Small low-light enhancers from the literature, for inference.

Each network maps RGB images, (batch, 3, height, width) from 0 to 1, to images of that shape, which the caller clips.
Its layers have the names of its authors' checkpoints.
"""
