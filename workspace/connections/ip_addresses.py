"""Classify IP addresses. An untrusted connection may reach only public ones."""

from ipaddress import IPv6Address, ip_address, ip_network

# These IPv6 ranges carry an IPv4 address in their last 32 bits.
_IPV4_EMBEDDING_NETWORKS = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
_GLOBAL_UNICAST = ip_network("2000::/3")


def is_public_ip(host: str) -> bool:
    """Return whether the IP address `host` is public unicast. Raise ValueError for a hostname."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
            address = ip_address(address.packed[-4:])
        elif address not in _GLOBAL_UNICAST or address.sixtofour or address.teredo:
            return False
    return address.is_global and not address.is_multicast
