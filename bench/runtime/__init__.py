"""Settings, devices, processes, seeds, progress and atomic writes."""
