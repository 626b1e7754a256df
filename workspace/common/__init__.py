"""Errors, limits, formatting and JSON, YAML and CSV parsing. No I/O and no Django."""
