"""The papers' methods as plain functions and modules. Nothing here reads data or weights from a file."""
