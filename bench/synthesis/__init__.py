"""Darkening a tree: what each file is, what its dark copy is called, and which pictures share a profile."""
