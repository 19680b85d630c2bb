"""The cache of stages, and the run that they belong to."""
