"""Recordings, SDK oracles and samples for the dialect tests."""
