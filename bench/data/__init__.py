"""Data sets: readers for each layout as downloaded, and the embedded scenes."""
