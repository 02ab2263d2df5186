"""Make the TLS certificate and the node keys that compose.yaml mounts, a folder for each party.

The authority's own key is thrown away, so nobody can sign another certificate with it.
"""

import argparse
import ipaddress
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import tomli_w
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

VALID_DAYS = 365
IMAGE_USER = 1000


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def certificates(server: ec.EllipticCurvePrivateKey, hosts: list[str]) -> tuple[bytes, bytes]:
    """The authority's, and the server's."""
    authority, now = new_key(), datetime.now(UTC)
    issuer = x509.Name.from_rfc4514_string("CN=fedlm-guard authority")

    def sign(
        subject: x509.Name, key: ec.EllipticCurvePrivateKey, *more: x509.ExtensionType
    ) -> bytes:
        builder = x509.CertificateBuilder(
            issuer,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + timedelta(days=VALID_DAYS),
        ).add_extension(x509.BasicConstraints(key is authority, None), critical=True)
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.public_key()),
        )
        for extension in (*identifiers, *more):
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(authority, hashes.SHA384()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
    names = x509.SubjectAlternativeName(map(host_name, hosts))
    return (
        sign(issuer, authority, signs_certificates),
        sign(x509.Name.from_rfc4514_string("CN=superlink"), server, names),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent)
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--host", action="append", default=[], help="another name of the server")
    parser.add_argument("--port", type=int, default=8000, help="the SuperLink's, for `flwr`")
    args = parser.parse_args()
    keys, runs = args.folder.absolute() / "keys", args.folder / "runs"
    if keys.exists():
        sys.exit(f"{keys} exists already. Remove it to make new keys.")

    server = new_key()
    ca, certificate = certificates(server, ["superlink", "localhost", "127.0.0.1", *args.host])
    link = {"address": f"127.0.0.1:{args.port}", "root-certificates": str(keys / "public/ca.crt")}
    files = {
        "public/ca.crt": ca,
        "superlink/ca.crt": ca,
        "superlink/server.crt": certificate,
        "superlink/server.key": server.private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        ),
        "flower/config.toml": tomli_w.dumps(
            {"superlink": {"default": "link", "link": link}}
        ).encode(),
    }
    for number in range(1, args.nodes + 1):
        key = new_key()
        files |= {
            f"node{number}/ca.crt": ca,
            f"node{number}/node.key": key.private_bytes(
                Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()
            ),
            f"public/node{number}.pub": key.public_key().public_bytes(
                Encoding.OpenSSH, PublicFormat.OpenSSH
            ),
        }
    os.umask(0o077)
    runs.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (keys / name).parent.mkdir(parents=True, exist_ok=True)
        (keys / name).write_bytes(content)

    # The containers run as the keys' owner, who must not be root.
    owner = (os.getuid(), os.getgid()) if os.getuid() else (IMAGE_USER, IMAGE_USER)
    for path in [runs, keys, *keys.rglob("*")]:
        os.chown(path, *owner)
    with (args.folder / ".env").open("a", encoding="utf-8") as file:
        file.write(f"\nKEY_OWNER={owner[0]}:{owner[1]}\n")
    print(f"Keys are in {keys}. To reach the SuperLink: export FLWR_HOME={keys / 'flower'}")


if __name__ == "__main__":
    main()
