"""The record of a row, and verdicts between records."""
