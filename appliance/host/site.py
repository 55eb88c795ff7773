"""How this host reaches the outside: the site's proxy and its certificate authorities."""

import os
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

CA_IN_GUEST = "/run/ale-site-ca.crt"
CA_VARIABLES = dict.fromkeys(
    (
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "NODE_EXTRA_CA_CERTS",
        "PIP_CERT",
        "REQUESTS_CA_BUNDLE",
        "SSL_CERT_FILE",
    ),
    CA_IN_GUEST,
)


def own_authorities() -> Path | None:
    """The certificates that the operator trusts in place of the usual ones, if any."""
    named = os.environ.get("SSL_CERT_FILE")
    return Path(named) if named else None


def proxy_for(scheme: str, host: str) -> SplitResult | None:
    """The proxy that the operator's HTTP_PROXY, HTTPS_PROXY and NO_PROXY name for a host."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return None
    return urlsplit(url if "://" in url else f"http://{url}")
