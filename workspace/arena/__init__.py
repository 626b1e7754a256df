"""Blind votes and their ratings.

`ratings`, `counts`, `tallies` and `leaderboard` load numpy, so they are imported on first use.
"""

import os

# The matrices are small. A BLAS thread pool made each fit 5x slower and busy-waited beside lanes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
