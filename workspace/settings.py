"""Django settings. Everything a user can set is a SIDECALL_* environment variable."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from csp.constants import NONE, SELF
from django.http.request import split_domain_port

from workspace.common.errors import BadInput
from workspace.common.limits import MAX_REQUEST_BYTES
from workspace.data_dir import get_data_dir

env = environ.Env()

PACKAGE_DIR = Path(__file__).resolve().parent
# The wheel includes templates/ and static/ inside the package; a checkout has them beside it.
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

DATA_DIR = get_data_dir()
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)


SQLITE_FILE = DATA_DIR / "sidecall.sqlite3"


def _load_or_create_secret(path: Path) -> str:
    if not (path.exists() or SQLITE_FILE.exists()):
        # Creating a hard link is atomic, so concurrent first starts read the same secret.
        with (
            tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary,
            suppress(FileExistsError),
        ):
            temporary.write(secrets.token_urlsafe(50))
            temporary.flush()
            os.link(temporary.name, path)
    if path.exists() and (secret := path.read_text().strip()):
        return secret
    raise BadInput(
        f"{path} is missing or empty, and saved provider keys cannot be decrypted without it. "
        "Restore the file, or set SIDECALL_SECRET_KEY to its value. To start with a new secret, "
        "write long random text to the file; everyone then signs in and enters their keys again."
    )


def _normalize_origin(url: str) -> str:
    """Return `url` in the form of a browser's Origin header."""
    scheme, host, *rest = urlsplit(url.strip().rstrip("/").lower())
    if scheme not in ("http", "https") or not host or "@" in host or any(rest):
        raise BadInput(
            "SIDECALL_PUBLIC_URL must be a scheme and a host with no path, "
            "such as https://sidecall.example.com."
        )
    return f"{scheme}://{host.removesuffix(':443' if scheme == 'https' else ':80')}"


DATABASE_URL = env.str("SIDECALL_DATABASE_URL", "")
REDIS_URL = env.str("SIDECALL_REDIS_URL", "")
if bool(DATABASE_URL) != bool(REDIS_URL):
    raise BadInput("Set both SIDECALL_DATABASE_URL and SIDECALL_REDIS_URL, or neither.")
CLUSTER = bool(DATABASE_URL)

CONFIGURED_SECRET_KEY = env.str("SIDECALL_SECRET_KEY", "").strip()
if CLUSTER and not CONFIGURED_SECRET_KEY:
    raise BadInput("Set SIDECALL_SECRET_KEY to the same long random text on every node.")
SECRET_KEY = CONFIGURED_SECRET_KEY or _load_or_create_secret(DATA_DIR / "secret_key")
DEBUG = False

PROVIDERS_FILE = DATA_DIR / "providers.toml"
MEMBERS_REACH_PRIVATE = env.bool("SIDECALL_ALLOW_PRIVATE_ADDRESSES", False)

_capture_days = env.str("SIDECALL_CAPTURE_DAYS", "").strip() or "30"
if not (_capture_days.isdecimal() and len(_capture_days) <= 5):
    raise BadInput(
        "SIDECALL_CAPTURE_DAYS must be a number of days, or 0 for no expiry. "
        f"Got {_capture_days!r}."
    )
CAPTURE_DAYS = int(_capture_days)

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if PUBLIC_URL := env.str("SIDECALL_PUBLIC_URL", ""):
    PUBLIC_URL = _normalize_origin(PUBLIC_URL)
    ALLOWED_HOSTS.append(split_domain_port(urlsplit(PUBLIC_URL).netloc)[0])
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]

# Sidecall serves only plain HTTP, so an https URL implies a reverse proxy.
BEHIND_PROXY = PUBLIC_URL.startswith("https:")
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    SECURE_REDIRECT_EXEMPT = ["^healthz(/workers)?$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600

# Browsers share cookies between ports, and two workspaces must not sign each other out.
SESSION_COOKIE_NAME = f"sidecall_{hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:8]}"
SESSION_COOKIE_AGE = 90 * 24 * 3600
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{rule}Validator"}
    for rule in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "ninja",
    "workspace.accounts",
    "workspace.content",
    "workspace.providers",
    "workspace.runs",
    "workspace.sharing",
    "workspace.history",
    "workspace.arena",
    "workspace.suites",
    "workspace.gateway",
    "workspace.web",
]

MIDDLEWARE = [
    "workspace.server.middleware.EventLoopSecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "workspace.server.middleware.NoStoreMiddleware",
    "workspace.server.middleware.EventLoopSessionMiddleware",
    "workspace.server.middleware.EventLoopCommonMiddleware",
    "workspace.api.middleware.JsonErrorMiddleware",
    "workspace.server.middleware.EventLoopCsrfMiddleware",
    "workspace.server.middleware.EventLoopAuthenticationMiddleware",
    "workspace.server.middleware.EventLoopLoginRequiredMiddleware",
    "workspace.server.middleware.EventLoopMessagesMiddleware",
    "workspace.server.middleware.EventLoopFrameOptionsMiddleware",
    "workspace.server.middleware.EventLoopCspMiddleware",
    "workspace.history.middleware.ErasureMiddleware",
]
# These look for Django's middleware by name, and so miss the subclasses above.
SILENCED_SYSTEM_CHECKS = ["security.W001", "security.W002", "security.W003"]
# HSTS for subdomains, and its preload list, are for the domain's owner to decide.
SILENCED_SYSTEM_CHECKS += ["security.W005", "security.W021"]
APPEND_SLASH = False

ROOT_URLCONF = "workspace.urls"
ASGI_APPLICATION = "workspace.asgi.application"
LOGIN_URL = "sign-in"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
SERVESTATIC_USE_FINDERS = True

DATABASES: dict[str, dict[str, Any]] = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": SQLITE_FILE,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 15,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
            ),
        },
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

CHANNEL_LAYERS: dict[str, dict[str, Any]] = {
    "default": {"BACKEND": "workspace.runs.streaming.channel_layer.LocalChannelLayer"}
}

if CLUSTER:
    if not find_spec("procrastinate"):
        raise BadInput(
            "Cluster mode requires the `cluster` extra: pip install 'sidecall[cluster]'."
        )
    if not DATABASE_URL.startswith(("postgres://", "postgresql://")):
        raise BadInput("SIDECALL_DATABASE_URL must start with postgresql://.")
    INSTALLED_APPS.append("procrastinate.contrib.django")
    DATABASES["default"] = env.db_url_config(DATABASE_URL) | {"CONN_HEALTH_CHECKS": True}
    DATABASES["default"].setdefault("OPTIONS", {})["pool"] = {
        "min_size": 1,
        "max_size": 16,
        "timeout": 10,
    }
    CHANNEL_LAYERS["default"] = {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [REDIS_URL]},
    }

DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        # CodeMirror and the API page write their own style elements.
        "style-src": [SELF, "'unsafe-inline'"],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "redacting": {
            "class": "workspace.logs.RedactingFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        # Omit 4xx warnings: they are client errors, which the response already reports.
        "django": {"level": "ERROR"},
        # The SDK logs URLs and responses. Its errors are reported as the call's result.
        "mcp": {"level": "CRITICAL"},
    },
}

USE_I18N = False
TIME_ZONE = "UTC"
