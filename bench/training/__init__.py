"""The one training loop, with its samples, optimisers and checkpoints."""
