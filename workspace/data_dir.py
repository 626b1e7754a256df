"""Locates the data directory, which contains the database, the secret key and providers.toml."""

import os
from pathlib import Path

from platformdirs import user_data_path


def get_data_dir() -> Path:
    return Path(os.environ.get("SIDECALL_DATA_DIR") or user_data_path("sidecall")).expanduser()
