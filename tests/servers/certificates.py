"""A CA of one's own, and its certificate for a server on loopback."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def nats_tls(folder, more=""):
    """Write `ca.pem` into the folder, and return the `tls` block of a NATS server that it vouches for.

    `server.pem` and `server.key` will do for a client too.
    """
    folder.mkdir(exist_ok=True)
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    signing = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    ca = _signed("ca", ca_key, ca_key, x509.BasicConstraints(ca=True, path_length=0), signing)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    (folder / "ca.pem").write_bytes(ca)
    (folder / "server.pem").write_bytes(_signed("server", key, ca_key, loopback))
    (folder / "server.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return (
        f'tls {{ cert_file: "{folder}/server.pem", key_file: "{folder}/server.key", timeout: 10\n{more} }}\n'
    )


def _signed(name, key, ca_key, *extensions):
    now, day = datetime.now(UTC), timedelta(days=1)
    issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
    )
    for extension in (
        *extensions,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
    ):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)
