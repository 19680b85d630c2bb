"""The tables: what their rows and columns are, and how they become records."""
