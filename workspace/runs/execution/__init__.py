"""Claim and execute lanes, and store their turns."""
