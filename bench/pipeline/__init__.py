"""The cached stages from a data set to a score."""
