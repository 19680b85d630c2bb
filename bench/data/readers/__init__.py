"""One reader for each layout of a data set, as it is downloaded."""
