"""Adapters of the detectors."""
