"""Adapters of the video instance segmentation models."""
