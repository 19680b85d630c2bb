"""Video instance segmentation."""
