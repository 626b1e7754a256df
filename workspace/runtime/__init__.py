"""Process-wide background tasks, database threads, leases and the job queue."""
