"""A throwaway certificate authority."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


class Authority:
    def __init__(self, folder, name="authority"):
        self._folder = folder
        self._name = _name(name)
        self._key = ec.generate_private_key(ec.SECP256R1())
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.certificate, _ = self._sign(name, self._key, constraints)

    def issue(self, name, uri=None):
        """The paths of a certificate, which is good for loopback, and of its key."""
        names = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        names.append(x509.DNSName("provider.localhost"))
        names += [x509.UniformResourceIdentifier(uri)] if uri else []
        key = ec.generate_private_key(ec.SECP256R1())
        return self._sign(name, key, x509.SubjectAlternativeName(names))

    def _sign(self, name, key, extension):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name,
            _name(name),
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        certificate = builder.add_extension(extension, critical=False).sign(
            self._key, hashes.SHA256()
        )
        pem = serialization.Encoding.PEM
        paths = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        paths[0].write_bytes(certificate.public_bytes(pem))
        paths[1].write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return paths


def _name(common_name):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
