"""The declarations of the built-in experiments, one file a topic."""
