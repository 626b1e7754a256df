"""The prompts and reply parsers of a run's simulated user and judge."""
