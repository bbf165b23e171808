"""Signs a webhook as Standard Webhooks specifies, and sends it only where the operator allows."""

import base64
import hmac
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2
from django.conf import settings

from holacache_client.rules.errors import FieldError

# Choices: how long to wait for each step of a request, and how many of a host's addresses to try.
_TIMEOUT_SECONDS = 10
_MOST_ADDRESSES_TRIED = 3
# An address in one of these holds an IPv4 address in its last four bytes: mapped, compatible and NAT64.
_NETWORKS_THAT_EMBED_IPV4 = [ip_network(prefix) for prefix in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")]


def secret_of(channel_id: str) -> bytes:
    """The channel's signing secret. It is derived, so that the database does not hold it."""
    return hmac.digest(settings.SECRET_KEY.encode(), f"holacache.webhook {channel_id}".encode(), "sha256")


def signed_headers(secret: bytes, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    signed_content = f"{message_id}.{timestamp}.".encode() + body
    signature = base64.b64encode(hmac.digest(secret, signed_content, "sha256"))
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{signature.decode()}",
    }


def is_allowed(address: IPv4Address | IPv6Address) -> bool:
    """Whether a webhook may go to this address: it is public, or in a network that the operator lists."""
    if any(address in network for network in settings.WEBHOOK_NETWORKS):
        return True
    if isinstance(address, IPv6Address):
        if any(address in network for network in _NETWORKS_THAT_EMBED_IPV4):
            return is_allowed(IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


def resolve(host: str) -> list[str]:
    """The IP addresses of a host."""
    addresses = []
    for *_, socket_address in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM):
        ip, *_ = socket_address
        addresses.append(str(ip))
    return addresses


def addresses_of(url: httpx2.URL) -> list[str]:
    """The IP addresses of the URL's host, if all are allowed. Raises OSError for a name that does not resolve."""
    addresses = resolve(url.raw_host.decode())
    if not all(is_allowed(ip_address(address)) for address in addresses):
        raise FieldError(
            "address", "leads to a private network, which the operator's HOLACACHE_WEBHOOK_NETWORKS does not list"
        )
    return addresses


def post(address: str, body: bytes, headers: dict[str, str]) -> int:
    """Post the body, and return the response's status.

    It connects to the very address that it checked, follows no redirect, and reads no response body.
    """
    url = httpx2.URL(address)
    headers = headers | {"Host": url.netloc.decode(), "Content-Type": "application/json", "User-Agent": "holacache"}
    # The certificate is still checked against the name.
    extensions = {"sni_hostname": url.raw_host.decode()}
    ips = addresses_of(url)[:_MOST_ADDRESSES_TRIED]
    with httpx2.Client(timeout=_TIMEOUT_SECONDS, trust_env=False) as client:
        for number, ip in enumerate(ips, 1):
            ip_url = url.copy_with(host=ip)
            try:
                with client.stream("POST", ip_url, content=body, headers=headers, extensions=extensions) as response:
                    return response.status_code
            except httpx2.ConnectError:
                is_last = number == len(ips)
                if is_last:
                    raise
    raise OSError("The name has no address.")
