"""Multi-node deployment on PostgreSQL and Redis: the worker, and migration from SQLite."""
