"""Certificates, password files, and nodes that require them."""

import datetime
import ipaddress
import itertools
import ssl
import subprocess

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .client import Client

USERNAME = "app"
PASSWORD = "c0rrect-h0rse"
_file_numbers = itertools.count()


def write_file(env, content):
    path = env.directory / f"file-{next(_file_numbers)}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def make_auth_config(env, password=PASSWORD, **settings):
    """Returns the value of an `auth` setting."""
    return {"username": USERNAME, "password_file": write_file(env, password + "\n"), **settings}


def _make_alternative_name(name):
    return x509.IPAddress(ipaddress.ip_address(name)) if name[0].isdigit() else x509.DNSName(name)


class CertificateAuthority:
    """A certificate authority: a root, or an intermediate under `parent`."""

    def __init__(self, env, parent=None):
        self.env = env
        self.key = ec.generate_private_key(ec.SECP256R1())
        common_name = x509.NameAttribute(x509.NameOID.COMMON_NAME, f"CA {next(_file_numbers)}")
        self.name = x509.Name([common_name])
        pem = (parent or self)._sign_certificate(
            self.name, self.key, x509.BasicConstraints(True, None), 1
        )
        self.file = write_file(env, pem)
        self.chain = pem if parent else b""

    def _sign_certificate(self, subject, key, extension, days):
        now = datetime.datetime.utcnow()
        builder = x509.CertificateBuilder(
            self.name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - datetime.timedelta(2),
            now + datetime.timedelta(days),
        )
        certificate = builder.add_extension(extension, False).sign(self.key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    def issue_certificate(self, name="127.0.0.1", days=1, passphrase=None):
        """Returns the `certificate_file` and `key_file` settings for a host or IPv4 `name`."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
        pem = self._sign_certificate(
            subject, key, x509.SubjectAlternativeName([_make_alternative_name(name)]), days
        )
        key_pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(passphrase)
            if passphrase
            else serialization.NoEncryption(),
        )
        return {
            "certificate_file": write_file(self.env, pem + self.chain),
            "key_file": write_file(self.env, key_pem),
        }

    def make_client_context(self, identity=None):
        """Returns an SSLContext that trusts this authority and presents `identity`, if given."""
        context = ssl.create_default_context(cafile=self.file)
        if identity:
            context.load_cert_chain(identity["certificate_file"], identity["key_file"])
        return context


class TlsClient(Client):
    def __init__(self, address, context):
        super().__init__(address)
        self._reader.close()
        self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self._reader = self.socket.makefile("rb")


def make_tls_flags(identity, client_authority=None):
    """Returns memcached's command-line flags for TLS."""
    options = f"ssl_chain_cert={identity['certificate_file']},ssl_key={identity['key_file']}"
    if client_authority:
        options += f",ssl_verify_mode=2,ssl_ca_cert={client_authority.file}"
    return ["-Z", "-o", options]


def start_node_with_auth(env, method, *flags):
    """Starts a node that requires USERNAME and PASSWORD. `method` is "ascii" or "sasl"."""
    if method == "ascii":
        return env.start_node("-Y", write_file(env, f"{USERNAME}:{PASSWORD}\n"), *flags)
    directory = env.directory / "sasl"
    if not directory.exists():
        directory.mkdir()
        database = directory / "users"
        (directory / "memcached.conf").write_text(f"mech_list: plain\nsasldb_path: {database}\n")
        command = ["/usr/sbin/saslpasswd2", "-p", "-c", "-a", "memcached", "-f", database, USERNAME]
        subprocess.run(command, input=PASSWORD.encode(), check=True)
    node = env.create_node("-S", *flags)
    node.command[:0] = ["env", f"SASL_CONF_PATH={directory}"]
    node.start()
    return node
