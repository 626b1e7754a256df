"""Run search, run diffs and named tool sets."""
