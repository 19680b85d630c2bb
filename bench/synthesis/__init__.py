"""Darkening arrays, files and data sets, and the profiles that drive it."""
