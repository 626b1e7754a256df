"""The Daphne server, its middleware and its performance tuning."""
