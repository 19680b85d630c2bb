"""Adapters of the enhancers."""
