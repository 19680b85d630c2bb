"""The figures that experiments draw beside their records."""
