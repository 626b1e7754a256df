"""The product's settings, with a temporary data directory for each test process."""

import atexit
import os
import shutil
import tempfile

os.environ["SIDECALL_DATA_DIR"] = tempfile.mkdtemp(prefix="sidecall-test-")
atexit.register(shutil.rmtree, os.environ["SIDECALL_DATA_DIR"], ignore_errors=True)
# A developer's real keys must not enable any provider.
for name in list(os.environ):
    if name.endswith("_API_KEY") or name.startswith("AWS_"):
        del os.environ[name]

from workspace.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Lanes write from their own thread, which an in-memory database does not allow.
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):  # noqa: F405
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}  # noqa: F405
# `make test-postgres` runs the same tests, in one process, on PostgreSQL.
if url := os.environ.get("SIDECALL_TEST_POSTGRES"):
    DATABASES["default"] = env.db_url_config(f"{url}/sidecall")  # noqa: F405
