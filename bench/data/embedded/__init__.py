"""The data that darkbench generates: scenes of moving shapes, and a simulated camera."""
