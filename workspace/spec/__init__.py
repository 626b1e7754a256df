"""The spec and its expectations. No I/O and no Django."""
