"""Signs a webhook as Standard Webhooks has it, and sends it only where the operator allows."""

import base64
import hmac
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2
from django.conf import settings

from holacache_client.rules.errors import FieldError

_TIMEOUT_SECONDS = 10
# Each of these holds an IPv4 address in its last bytes: mapped, compatible and NAT64.
_IPV4_WITHIN = [ip_network(prefix) for prefix in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")]


def secret_of(channel_id: str) -> bytes:
    """Derived, so that the database does not hold it."""
    return hmac.digest(settings.SECRET_KEY.encode(), f"holacache.webhook {channel_id}".encode(), "sha256")


def signed_headers(secret: bytes, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    signature = base64.b64encode(hmac.digest(secret, f"{message_id}.{timestamp}.".encode() + body, "sha256"))
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{signature.decode()}",
    }


def is_allowed(address: IPv4Address | IPv6Address) -> bool:
    if any(address in network for network in settings.WEBHOOK_NETWORKS):
        return True
    if isinstance(address, IPv6Address):
        if any(address in network for network in _IPV4_WITHIN):
            return is_allowed(IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


def resolve(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def addresses_of(url: httpx2.URL) -> list[str]:
    """Raises OSError for a name that does not resolve."""
    addresses = resolve(url.raw_host.decode())
    if not all(is_allowed(ip_address(address)) for address in addresses):
        raise FieldError(
            "address", "leads to a private network, which the operator's HOLACACHE_WEBHOOK_NETWORKS does not list"
        )
    return addresses


def post(address: str, body: bytes, headers: dict[str, str]) -> int:
    """Returns the status. It dials the very address that it checked, follows no redirect and reads no body."""
    url = httpx2.URL(address)
    headers = headers | {"Host": url.netloc.decode(), "Content-Type": "application/json", "User-Agent": "holacache"}
    addresses = addresses_of(url)
    with httpx2.Client(timeout=_TIMEOUT_SECONDS, trust_env=False) as client:
        for number, dialled in enumerate(addresses[:3], 1):
            # The certificate is still checked against the name.
            options = {"headers": headers, "extensions": {"sni_hostname": url.raw_host.decode()}}
            try:
                with client.stream("POST", url.copy_with(host=dialled), content=body, **options) as response:  # type: ignore[arg-type]
                    return response.status_code
            except httpx2.ConnectError:
                if number == len(addresses[:3]):
                    raise
    raise OSError("The name has no address.")
