"""Video instance segmentation on Mask2Former. Parameter names follow the authors' checkpoints.

Start with minvis.py, which assembles the per-frame segmenter. genvis.py, dvis.py and refiner.py extend it.

In tensor shapes, `width` is the number of channels of a query, and H and W are the size of a padded frame. In
training, the `frames` axis holds the frames of all clips, one clip after another. An instance's index on the
`instances` axis is its slot, and stays the same throughout its clip.
"""
