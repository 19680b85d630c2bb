"""Pretrained weights, and checkpoints from elsewhere."""
