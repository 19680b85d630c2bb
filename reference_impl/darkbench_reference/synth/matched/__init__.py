"""`matched`, our own synthesizer: it measures dark footage directly, with no network, no training and no pairs."""
