"""Reading and writing images and video, as uint8 RGB."""
