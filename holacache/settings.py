"""Settings, from HOLACACHE_* variables. With a database, Redis and a secret key all given, no home is needed."""

import os
from ipaddress import ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from holacache import home
from holacache.errors import SetupError
from holacache.sqlite import LOCK_TIMEOUT_SECONDS, SQLITE_PRAGMAS


def _variable(name: str) -> str:
    return os.environ.get(f"HOLACACHE_{name}", "").strip()


def _split_list(text: str) -> list[str]:
    """Items may be separated by commas or spaces."""
    return text.replace(",", " ").split()


def _number(name: str, default: int) -> int:
    text = _variable(name) or str(default)
    if not text.isdecimal() or int(text) == 0:
        raise SetupError(f"HOLACACHE_{name} is not valid. Set it to a whole number above 0.")
    return int(text)


def _is_on(name: str, default: bool) -> bool:
    text = _variable(name).lower()
    if not text:
        return default
    if text not in ("on", "off"):
        raise SetupError(f"HOLACACHE_{name} is not valid. Set it to on or off.")
    return text == "on"


def _database() -> dict[str, Any]:
    if url := _variable("DATABASE_URL"):
        return _postgresql_database(url)
    return {
        "ENGINE": "holacache.sqlite",
        "NAME": home.prepared() / home.DATABASE,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": LOCK_TIMEOUT_SECONDS,
            "init_command": SQLITE_PRAGMAS,
        },
    }


def _postgresql_database(url: str) -> dict[str, Any]:
    if not url.startswith(("postgres://", "postgresql://")):
        raise SetupError("HOLACACHE_DATABASE_URL must start with postgresql://. Unset it to use SQLite.")
    database: dict[str, Any] = environ.Env.db_url_config(url, engine="holacache.postgresql")
    default_options = {
        "connect_timeout": 5,
        # This is psycopg's default. Django's own threshold forbids prepared statements.
        "prepare_threshold": 5,
    }
    database["OPTIONS"] = default_options | database.get("OPTIONS", {})
    return database


def _templates_folder() -> Path:
    """A wheel has the templates inside this package, and a checkout has them beside it."""
    package = Path(__file__).parent
    if (package / "templates").is_dir():
        return package / "templates"
    return package.parent / "templates"


SECRET_KEY = _variable("SECRET_KEY") or home.secret_key()
ALLOWED_HOSTS = _split_list(_variable("ALLOWED_HOSTS") or "*")

LEASE_SECONDS = _number("LEASE_SECONDS", 900)
POLL_SECONDS = _number("POLL_SECONDS", 30)
if POLL_SECONDS >= LEASE_SECONDS:
    raise SetupError("Leases would run out between polls. Set HOLACACHE_POLL_SECONDS below HOLACACHE_LEASE_SECONDS.")

REDIS_URL = _variable("REDIS_URL")
if REDIS_URL and not REDIS_URL.startswith(("redis://", "rediss://", "redis+socket://")):
    raise SetupError("HOLACACHE_REDIS_URL must start with redis:// or rediss://. Unset it to queue jobs in the home.")
REDIS_PREFIX = _variable("REDIS_PREFIX") or "holacache:"

MAX_SERIES = _number("MAX_SERIES", 10_000)
REQUESTS_PER_MINUTE = _number("REQUESTS_PER_MINUTE", 60_000)
HEARTBEAT_FILE = _variable("HEARTBEAT_FILE")
METRICS_TOKEN = _variable("METRICS_TOKEN")
try:
    WEBHOOK_NETWORKS = [ip_network(text, strict=False) for text in _split_list(_variable("WEBHOOK_NETWORKS"))]
except ValueError:
    raise SetupError("HOLACACHE_WEBHOOK_NETWORKS is not valid. Set it to networks such as 10.0.0.0/8,::1.") from None

# Connections are kept: opening one for each request costs three quarters of a poll's time.
DATABASES = {"default": _database() | {"CONN_MAX_AGE": None}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "tenants",
    "diagnostics",
]
MIDDLEWARE = [
    "holacache.logs.with_request_id",
    "holacache.counters.count_requests",
    "tenants.api.hosts.only_allowed_hosts",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "tenants.web.middleware.PageMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
]
ROOT_URLCONF = "holacache.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates_folder()],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "tenants.web.formats"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

PUBLIC_URL = _variable("PUBLIC_URL").rstrip("/")
if PUBLIC_URL and not PUBLIC_URL.startswith(("http://", "https://")):
    raise SetupError("HOLACACHE_PUBLIC_URL must start with http:// or https://.")
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
if PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = True
    CSRF_COOKIE_SECURE = True
    SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    # Probes and agents may come from inside, past the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^(api/|v1/|healthz$|readyz$|metrics$)"]
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    # A year, which is the least that browsers' preload list accepts.
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_PRELOAD = True

# Cookies are shared among the ports of a host, so the usual names would clash with other Django sites on localhost.
SESSION_COOKIE_NAME = "holacache_session"
CSRF_COOKIE_NAME = "holacache_csrf"
CSRF_FAILURE_VIEW = "tenants.web.errors.csrf_failure"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"
LOGOUT_REDIRECT_URL = "sign-in"
PASSWORD_RESET_TIMEOUT = 3600
AUTH_PASSWORD_VALIDATORS: list[dict[str, Any]] = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

OIDC_ISSUER = _variable("OIDC_ISSUER").rstrip("/")
PASSWORDS = _is_on("PASSWORDS", default=True)
if not (PASSWORDS or OIDC_ISSUER):
    raise SetupError("Nobody could sign in. Set HOLACACHE_PASSWORDS to on, or set HOLACACHE_OIDC_ISSUER.")
if OIDC_ISSUER:
    if not (OIDC_ISSUER.startswith(("http://", "https://")) and _variable("OIDC_CLIENT_ID")):
        raise SetupError("HOLACACHE_OIDC_ISSUER must start with https://, and needs HOLACACHE_OIDC_CLIENT_ID.")
    # allauth is installed only where it is used, since it adds time to every start and every request.
    INSTALLED_APPS += [
        "allauth",
        "allauth.account",
        "allauth.socialaccount",
        "allauth.socialaccount.providers.openid_connect",
    ]
    MIDDLEWARE.append("allauth.account.middleware.AccountMiddleware")
    SOCIALACCOUNT_ADAPTER = "tenants.members.sso.Adapter"
    # Sign-in starts from a link. A form could not lead to the provider, since pages may post only to us.
    SOCIALACCOUNT_LOGIN_ON_GET = True
    ACCOUNT_DEFAULT_HTTP_PROTOCOL = urlsplit(PUBLIC_URL).scheme or "http"
    _OIDC_APP = {
        "provider_id": "sso",
        "name": "Single sign-on",
        "client_id": _variable("OIDC_CLIENT_ID"),
        "secret": _variable("OIDC_CLIENT_SECRET"),
        "settings": {"server_url": OIDC_ISSUER, "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_OIDC_APP]}}

SENDS_EMAIL = bool(_variable("EMAIL_URL"))
if SENDS_EMAIL:
    # A link that was built from a request's Host header could point anywhere.
    if not (PUBLIC_URL and _variable("EMAIL_URL").startswith("smtp")):
        raise SetupError("HOLACACHE_EMAIL_URL must start with smtp, and needs HOLACACHE_PUBLIC_URL for its links.")
    # Sets EMAIL_HOST, EMAIL_PORT and Django's other email settings.
    globals().update(environ.Env.email_url_config(_variable("EMAIL_URL")))
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = _variable("EMAIL_FROM") or f"holacache@{urlsplit(PUBLIC_URL).hostname or 'localhost'}"

STATIC_URL = "/static/"
# Served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_SCHEMA_CLASS": "tenants.api.schema.RouteSchema",
    "UNAUTHENTICATED_USER": None,
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "holacache",
    "DESCRIPTION": "Prompt-cache policy and consent go out to agents, and metadata-only events come back.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SERVE_INCLUDE_SCHEMA": False,
    "SORT_OPERATIONS": False,
    "POSTPROCESSING_HOOKS": ["tenants.api.schema.add_components"],
    "APPEND_COMPONENTS": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    # Otherwise the page fetches a badge from swagger.io.
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

_ACCESS_LOG_LEVEL = "INFO" if _is_on("ACCESS_LOG", default=False) else "WARNING"
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "holacache.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "holacache.access": {"level": _ACCESS_LOG_LEVEL},
        # Below this level, and for a bad Host header, Django logs text that the sender chose.
        "django.request": {"level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        "django.security.csrf": {"level": "ERROR"},
    },
}
