"""Low-light synthesizers: one uint8 RGB frame in, one out, on the CPU and without PyTorch."""
