"""Darkening a whole data set: which files are pictures, and how its labels and lists follow them."""
