"""Backup and restore: one zip file with the database, the secret key and providers.toml."""

import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

from django.conf import settings

from workspace.common.errors import BadInput

DATABASE_FILE = "sidecall.sqlite3"
SECRET_KEY_FILE = "secret_key"
PROVIDERS_FILE = "providers.toml"


def _require_sqlite() -> None:
    if settings.CLUSTER:
        raise BadInput(
            "This workspace is on PostgreSQL. Use pg_dump and pg_restore, "
            "and keep SIDECALL_SECRET_KEY and providers.toml with the dump."
        )


def create_backup(target: Path) -> None:
    _require_sqlite()
    database = settings.DATA_DIR / DATABASE_FILE
    if not database.exists():
        raise BadInput(f"No database was found in {settings.DATA_DIR}. Set SIDECALL_DATA_DIR.")
    if target.exists():
        raise BadInput(f"{target} already exists. Choose another name.")
    try:
        # Built beside the target and then renamed, so a partial backup is never visible.
        with tempfile.TemporaryDirectory(dir=target.parent) as temp_directory:
            _build_archive(database, Path(temp_directory)).replace(target)
    except OSError as error:
        raise BadInput(f"{target} could not be written: {error.strerror}.") from None
    except sqlite3.Error as error:
        raise BadInput(f"The database could not be copied: {error}.") from None


def _purge_deleted_terms(database_copy: Path) -> None:
    """Rebuild the search index: VACUUM INTO copies it with any terms of deleted rows."""
    with closing(sqlite3.connect(database_copy, isolation_level=None)) as copy:
        if copy.execute("SELECT 1 FROM sqlite_master WHERE name = 'history_search'").fetchone():
            copy.execute("PRAGMA secure_delete = ON")
            copy.execute("INSERT INTO history_search (history_search) VALUES ('rebuild')")


def _build_archive(database: Path, temp_directory: Path) -> Path:
    # VACUUM INTO uses one read transaction, does not block writers and omits deleted rows.
    with closing(sqlite3.connect(database, timeout=15)) as source:
        source.execute("VACUUM INTO ?", [str(temp_directory / DATABASE_FILE)])
    _purge_deleted_terms(temp_directory / DATABASE_FILE)
    archive_path = temp_directory / "backup.zip"
    archive_path.touch(mode=0o600)
    with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(temp_directory / DATABASE_FILE, DATABASE_FILE)
        archive.writestr(SECRET_KEY_FILE, settings.SECRET_KEY)
        if settings.PROVIDERS_FILE.exists():
            archive.writestr(PROVIDERS_FILE, settings.PROVIDERS_FILE.read_bytes())
    return archive_path


def restore_backup(source: Path) -> None:
    _require_sqlite()
    data_directory: Path = settings.DATA_DIR
    if (data_directory / DATABASE_FILE).exists() or (data_directory / PROVIDERS_FILE).exists():
        raise BadInput(
            f"{data_directory} holds a workspace. Set SIDECALL_DATA_DIR to an empty directory."
        )
    with tempfile.TemporaryDirectory(dir=data_directory) as name:
        temp_directory = Path(name)
        _extract_archive(source, temp_directory)
        if settings.CONFIGURED_SECRET_KEY not in (
            "",
            (temp_directory / SECRET_KEY_FILE).read_text(),
        ):
            raise BadInput(
                "SIDECALL_SECRET_KEY differs from this backup's key, so saved API keys could "
                "not be decrypted. Unset it to use the backup's key."
            )
        # Move the database last, so that its presence implies a complete restore.
        for member in (SECRET_KEY_FILE, PROVIDERS_FILE, DATABASE_FILE):
            if (temp_directory / member).exists():
                (temp_directory / member).chmod(0o600)
                shutil.move(temp_directory / member, data_directory / member)


def _extract_archive(source: Path, temp_directory: Path) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            optional = {PROVIDERS_FILE}.intersection(archive.namelist())
            archive.extractall(temp_directory, [DATABASE_FILE, SECRET_KEY_FILE, *optional])
    except (zipfile.BadZipFile, zlib.error, KeyError):
        raise BadInput(f"{source} is damaged, or was not made by `sidecall backup`.") from None
    except OSError as error:
        raise BadInput(f"{source} could not be restored: {error.strerror}.") from None
