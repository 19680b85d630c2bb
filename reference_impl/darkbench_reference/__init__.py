"""The papers' methods as plain functions and modules. Nothing here reads a file."""
