"""Scorecards, baseline comparisons and output formats of a suite result."""
