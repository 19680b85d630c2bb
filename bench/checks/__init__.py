"""`bench check` against a baseline, and `bench adapter check`."""
