"""`bench check device`: every model's training step and inference on one device, timed and compared with the CPU's."""
