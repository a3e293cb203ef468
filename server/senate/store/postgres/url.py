"""Reads a PostgreSQL URL as libpq and cloud consoles write it. No error quotes its password.

asyncpg knows some of libpq's options, and sends any other to the server, which refuses it. So the
options that it lacks are carried out here, dropped if they change nothing, or refused by name.
"""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from senate.errors import ConfigError

CONNECT_SECONDS = 5
MALFORMED = (
    "the store's URL is malformed; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE"
    ", with any of @ / ? # [ ] in the user, the password or a value percent-encoded"
)

# Senate has its own pool, pings and schema, and no option here makes a connection safer.
_NEEDLESS = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "sslsni"),
    *("sslcompression", "load_balance_hosts", "fallback_application_name", "client_encoding"),
    # These are for Prisma, pgx and node-postgres, whose URLs consoles also offer.
    *("schema", "pgbouncer", "connection_limit", "pool_timeout", "supa", "uselibpqcompat"),
    *("pool_max_conns", "pool_min_conns"),
)
# Safeguards and addresses that asyncpg lacks, each with the values that ask for nothing.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
    "hostaddr": (),
}
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# By option: the file in ~/.postgresql that libpq uses without it.
_TLS_FILES = {
    "sslrootcert": "root.crt",
    "sslcert": "postgresql.crt",
    "sslkey": "postgresql.key",
    "sslcrl": "root.crl",
}


@dataclass(frozen=True)
class StoreUrl:
    # Without the user and the options, so that it can be shown.
    address: str
    # With only the options that asyncpg or the server knows.
    dsn: str = field(repr=False)
    connect_seconds: float | None
    # None where asyncpg sets up TLS from the options.
    tls: ssl.SSLContext | None


def read_url(url: str) -> StoreUrl:
    try:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query.strip("&"), strict_parsing=True))
    except ValueError:
        raise ConfigError(MALFORMED) from None
    # Else a piece of the password would be taken for the host or the database, and be shown.
    if url.count("@") > min(parts.netloc.count("@"), 1):
        raise ConfigError(MALFORMED)
    for name in _NEEDLESS:
        options.pop(name, None)
    for name, harmless in _UNSUPPORTED.items():
        if name in options and options.pop(name) not in harmless:
            raise _bad_option(name, "is not supported; remove it")
    options.setdefault("application_name", "senate")
    seconds, tls = _take_timeout(options), _take_tls(options)
    return StoreUrl(
        address=f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}",
        dsn=f"postgresql://{parts.netloc}{parts.path}?{urlencode(options)}",
        connect_seconds=seconds,
        tls=tls,
    )


def _take_timeout(options: dict[str, str]) -> float | None:
    text = options.pop("connect_timeout", "") or os.environ.get("PGCONNECT_TIMEOUT")
    try:
        seconds = float(text or CONNECT_SECONDS)
    except ValueError:
        raise _bad_option("connect_timeout", "must be a number of seconds") from None
    return seconds if seconds > 0 else None


def _take_tls(options: dict[str, str]) -> ssl.SSLContext | None:
    """Settles `sslmode`, and gives a context if the system's authorities are the ones to trust."""
    mode = _take_ssl_mode(options)
    files = {} if mode == "disable" else _tls_files(options)
    authorities = files.get("sslrootcert")
    if authorities == "system" and mode not in ("", "verify-full"):
        raise _bad_option("sslrootcert=system", "needs sslmode=verify-full")
    # Channel binding proves that nobody is in the middle. asyncpg lacks it, and a certificate that
    # is checked against the host's name proves the same.
    if options.pop("channel_binding", "") == "require" or authorities == "system":
        mode = "verify-full"
    if mode:
        options["sslmode"] = mode
    # A service file may name the authorities, and only asyncpg reads it.
    has_authorities = authorities or "service" in options
    if mode == "verify-ca" and not has_authorities:
        raise _bad_option("sslmode=verify-ca", "needs sslrootcert=FILE; or use verify-full")
    if authorities == "system" or (mode == "verify-full" and not has_authorities):
        return _trusting_the_system(options, files)
    return None


def _take_ssl_mode(options: dict[str, str]) -> str:
    # JDBC writes `ssl=true`, and node-postgres `sslmode=no-verify`.
    flag = options.pop("ssl", "")
    implied = {"true": "require", "1": "require", "false": "disable", "0": "disable"}.get(
        flag, flag
    )
    mode = options.get("sslmode") or implied or os.environ.get("PGSSLMODE", "")
    mode = "require" if mode == "no-verify" else mode.replace("_", "-")
    if mode and mode not in _SSL_MODES:
        raise _bad_option("sslmode", f"must be one of {', '.join(_SSL_MODES)}")
    return mode


def _tls_files(options: dict[str, str]) -> dict[str, str]:
    files = {}
    for name, usual in _TLS_FILES.items():
        path = options.get(name) or os.environ.get(f"PG{name.upper()}")
        if path and path != "system" and not os.access(path, os.R_OK):
            raise _bad_option(name, f"names {path}, which is missing or is not yours to read")
        # Unlike pathlib, these two do not raise for a user without a home, as in a container.
        usual_path = os.path.expanduser(Path("~/.postgresql", usual))  # noqa: PTH111
        if path or os.access(usual_path, os.R_OK):
            files[name] = path or usual_path
    return files


def _trusting_the_system(options: dict[str, str], files: dict[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    try:
        if "sslcert" in files:
            password = options.get("sslpassword", "")
            context.load_cert_chain(files["sslcert"], files.get("sslkey"), lambda: password)
        if "sslcrl" in files:
            context.load_verify_locations(files["sslcrl"])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    except ssl.SSLError as error:
        raise _bad_option("sslcert, sslkey or sslcrl", f"cannot be used: {error}") from None
    for option, bound in (("min", "minimum_version"), ("max", "maximum_version")):
        name = f"ssl_{option}_protocol_version"
        if version := options.get(name):
            if version not in ("TLSv1.2", "TLSv1.3"):
                raise _bad_option(name, "must be TLSv1.2 or TLSv1.3")
            setattr(context, bound, ssl.TLSVersion[version.replace(".", "_")])
    return context


def _bad_option(name: str, problem: str) -> ConfigError:
    return ConfigError(f"the store's URL: {name} {problem}")
