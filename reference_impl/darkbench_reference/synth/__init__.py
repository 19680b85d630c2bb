"""Low-light synthesizers: one uint8 RGB frame in, one out, on the CPU and without PyTorch.

Each has a `Profile`, which holds its parameters, and `darken(frame, profile, index, noise, out)`. There `frame` and
`out` are (H, W, 3), `index` is the frame's place in its clip, and `noise` is that frame's source of randomness.
A "level" is an 8-bit value, from 0 to 255. The compiled loops see a frame as (H, 3W): rows of interleaved channels.
"""
