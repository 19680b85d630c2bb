"""Adapters of the synthesizers, and of the networks that estimate their profiles."""
