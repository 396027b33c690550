"""The node's DNS: dns.py ADDRESS CA_FILE TOKEN.

Answers SERVICE.NAMESPACE.svc[.cluster.local] with the Service's endpoints, and never forwards.
"""

import json
import socket
import ssl
import struct
import sys
from urllib.request import Request, urlopen

HEADER_SIZE = 12
TYPE_A = b"\0\1"
FOUND, NO_SUCH_NAME = 0x8580, 0x8583
# The question's name, type A, class IN, 1 s to live, 4 bytes of address.
RECORD_START = struct.pack("!HHHIH", 0xC000 | HEADER_SIZE, 1, 1, 1, 4)


def endpoints(name: list[str], tls: ssl.SSLContext, token: str) -> list[str]:
    if name[2:] not in (["svc"], ["svc", "cluster", "local"]):
        return []
    url = f"https://127.0.0.1/api/v1/namespaces/{name[1]}/endpoints/{name[0]}"
    try:
        with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"}), context=tls) as response:
            subsets = json.load(response).get("subsets", [])
    except OSError as error:
        print(url, error, file=sys.stderr)
        return []
    return [address["ip"] for subset in subsets for address in subset.get("addresses", [])]


def answer(query: bytes, tls: ssl.SSLContext, token: str) -> bytes:
    name: list[str] = []
    at = HEADER_SIZE
    while length := query[at]:
        name.append(query[at + 1 : at + 1 + length].decode().lower())
        at += 1 + length
    addresses = endpoints(name, tls, token)
    records = [RECORD_START + socket.inet_aton(a) for a in addresses] if query[at + 1 : at + 3] == TYPE_A else []
    header = query[:2] + struct.pack("!5H", FOUND if addresses else NO_SUCH_NAME, 1, len(records), 0, 0)
    return header + query[HEADER_SIZE : at + 5] + b"".join(records)


def main() -> None:
    address, ca_file, token = sys.argv[1:]
    tls = ssl.create_default_context(cafile=ca_file)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind((address, 53))
        while True:
            query, client = server.recvfrom(512)
            server.sendto(answer(query, tls, token), client)


if __name__ == "__main__":
    main()
