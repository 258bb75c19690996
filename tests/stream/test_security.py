"""TLS, SCRAM, client certificates, OAuth and ACLs, on real listeners."""

import json
import re
import shutil
import subprocess
import time
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from broker import BrokerError, Publisher
from broker.spectra.simulate import simulate
from broker.stream.kafka.connection import ROLES, Connection
from broker.view.server import Viewer
from broker.view.sources import TopicSource
from tests.parts import ROOT, program, run, shared
from tests.rig.kafka import Cluster, environment, free_port, produce, read_all, wait_until
from tests.rig.service import Serve, drain, send, serving
from tests.rig.viewer import listed

PASSWORD = "correct-horse"
SPECTRUM = next(iter(simulate(1)))


def least_acls():
    """The table in the docs, as (user, resource type, name, operation). The tests grant exactly that."""
    page = (ROOT / "docs/security.md").read_text()
    rows = re.findall(r"^\| `(\w+)[^|]*\| (Topic|Group|TransactionalId) \| ([^|]+) \| (\w+) \|$", page, re.MULTILINE)
    return {(user, kind, name, verb) for user, kind, names, verb in rows for name in re.findall("`(.+?)`", names)}


class SecureCluster(Cluster):
    """Besides the plain listener, where the tests are superuser: SASL over TLS, and TLS with client certificates."""

    def __init__(self, keys):
        self.keys, sasl, mutual = keys, free_port(), free_port()
        self.sasl, self.mutual = f"127.0.0.1:{sasl}", f"127.0.0.1:{mutual}"
        security = "org.apache.kafka.common.security"
        super().__init__(
            settings={
                "listeners": [f"SASL://{self.sasl}", f"MUTUAL://{self.mutual}"],
                "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": keys / "server.both",
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": keys / "client.pem",
                "listener.name.mutual.ssl.client.auth": "required",
                "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
                "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
                "listener.name.sasl.oauthbearer.sasl.jaas.config": (
                    f'{security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="kafka";'
                ),
                "connections.max.reauth.ms": 4000,
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS;User:CN=client;User:token",
            }
        )

    def scram(self, user, password=PASSWORD):
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.keys / "server.pem"),
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": user,
            "sasl.password": password,
        }

    def set_password(self, user, password):
        admin, how = Connection(self.bootstrap).admin(), ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        admin.alter_user_scram_credentials([UserScramCredentialUpsertion(user, how, password.encode())])[user].result()

    def grant(self, prefix, acls):
        kinds = {"Topic": ResourceType.TOPIC, "Group": ResourceType.GROUP}
        bindings = [
            AclBinding(
                kinds.get(kind, ResourceType.TRANSACTIONAL_ID),
                prefix + name.rstrip("*"),
                ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
                f"User:{user}",
                "*",
                AclOperation[operation.upper()],
                AclPermissionType.ALLOW,
            )
            for user, kind, name, operation in acls
        ]
        admin = Connection(self.bootstrap).admin()
        for outcome in admin.create_acls(bindings).values():
            outcome.result()


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys")
    for name in ("server", "client"):
        request = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(
            [program("openssl", "install OpenSSL"), *request.split(), *files], cwd=keys, check=True, capture_output=True
        )
    (keys / "server.both").write_text((keys / "server.key").read_text() + (keys / "server.pem").read_text())
    with SecureCluster(keys) as cluster:
        for user in {acl[0] for acl in least_acls()}:
            cluster.set_password(user, PASSWORD)
        yield cluster


def variables(connection, settings):
    named = {f"NOVELTY_BROKER_KAFKA_{name.upper().replace('.', '_')}": value for name, value in settings.items()}
    return environment(connection) | named


def test_every_command_works_over_tls_and_scram_under_the_least_acls(secure, registry, tmp_path):
    connection = Connection(secure.sasl, topic_prefix="least.")
    secure.grant("least.", least_acls())

    def command(name, *arguments, user=None):
        result = run(name, *arguments, env=variables(connection, secure.scram(user or name)))
        assert PASSWORD not in result.stdout + result.stderr
        assert "error" not in result.stderr.lower()
        return result.stdout

    assert command("topics", "create", "--partitions", 2).count("created") == len(ROLES)
    assert "Sent 1 spectrum" in command("push", shared("data/formats/sdss/spec-0314-51641-0211.fits"))
    plain = Connection(secure.bootstrap, topic_prefix="least.")
    produce(plain, "spectra", [b"junk", (ROOT / "schemas/examples/spectrum.json").read_bytes()])
    command("serve", "--registry", registry, "--alert-rate", 1, "--exit-when-idle", 0, "--metrics-port", 0)
    heard = command(
        "listen", "--group=least.my-team", "--include=test", "--from-start", "--json", "--exit-when-idle", 0
    )
    assert "example-0001" in [json.loads(line)["spectrum_id"] for line in heard.splitlines()]
    assert "example-0001" in command("listen", "--include=test", "--from-start", "--exit-when-idle", 0, user="view")
    source = TopicSource(Connection(secure.sasl, topic_prefix="least.", settings=secure.scram("view")))
    with Viewer(source) as viewer:
        wait_until(lambda: "example-0001" in listed(viewer.url, "include=test"))
    assert "unreadable" in command("rejected", "list")
    assert json.loads(command("summary", "--json")).items() >= {"inputs": 3, "waiting": 0}.items()
    assert command("rejected", "replay") == "1 sent again\n"
    command("watch", "--registry", registry, "--exit-when-idle", 0, "--metrics-port", 0)
    send(plain, simulate(60, seed=1))
    assert "60 spectra" in command("train", "--registry", shutil.copytree(registry, tmp_path / "models"))


def test_serve_runs_under_the_first_releases_acls_and_says_what_it_lacks(secure, registry, caplog):
    plain = secure.fresh_topics()
    acls = {acl for acl in least_acls() if acl[2] != "epochs" and acl[2:] != ("progress", "Read")}
    secure.grant(plain.topic_prefix, acls)
    send(plain, [SPECTRUM])
    drain(Connection(secure.sasl, topic_prefix=plain.topic_prefix, settings=secure.scram("serve")), registry)
    assert len(read_all(plain, "scores")) == 1
    assert caplog.text.count("ACLs deny access to the topic") == 2


def test_a_pipeline_cannot_read_alerts(secure):
    connection = secure.fresh_topics()
    secure.grant(connection.topic_prefix, least_acls())
    pipeline = variables(Connection(secure.sasl, topic_prefix=connection.topic_prefix), secure.scram("push"))
    assert "ACLs deny access to the topic" in run("listen", "--exit-when-idle", 0, env=pipeline, check=False).stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sasl.password": "wrong-horse"}, "refused the credentials"),
        ({"ssl.ca.location": ""}, "certificate is not trusted"),
    ],
)
def test_a_refusal_is_one_plain_line(secure, change, words):
    result = run(
        "topics", "create", env=variables(Connection(secure.sasl), secure.scram("topics") | change), check=False
    )
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert words in line
    assert "horse" not in line


def test_credentials_alone_turn_tls_on(secure):
    settings = secure.scram("push")
    del settings["security.protocol"]
    Connection(secure.sasl, settings=settings).check()
    with pytest.raises(BrokerError):
        Connection(secure.bootstrap, settings=settings).check(seconds=1)


def test_the_host_name_is_verified(secure):
    with pytest.raises(BrokerError, match="names another host"):
        Connection(secure.sasl.replace("127.0.0.1", "localhost"), settings=secure.scram("push")).check()


def sends_and_serves(secure, address, settings, registry):
    plain = secure.fresh_topics()
    connection = Connection(address, topic_prefix=plain.topic_prefix, settings=settings)
    with Publisher(connection) as publisher:
        publisher.send(SPECTRUM)
    with serving(connection, registry) as service:
        wait_until(service.verdicts.total)
    return len(read_all(connection, "scores")) == 1


def test_mutual_tls(secure, registry):
    settings = {"security.protocol": "SSL", "ssl.ca.location": str(secure.keys / "server.pem")}
    with pytest.raises(BrokerError, match="client certificate"):
        Connection(secure.mutual, settings=settings).check()
    settings["ssl.certificate.location"] = str(secure.keys / "client.pem")
    settings["ssl.key.location"] = str(secure.keys / "client.key")
    assert sends_and_serves(secure, secure.mutual, settings, registry)


class TokenEndpoint(BaseHTTPRequestHandler):
    """Hands an unsigned token to a client that knows the secret. Kafka's default validator takes such tokens."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        known = self.headers["Authorization"] == f"Basic {b64encode(f'broker:{PASSWORD}'.encode()).decode()}"
        parts = [{"alg": "none"}, {"sub": "token", "iat": int(time.time()), "exp": int(time.time()) + 3600}]
        token = "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)
        self.send_response(200 if known else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token} if known else {"error": "invalid_client"}).encode())


def test_oauthbearer(secure, registry, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as endpoint:
        Thread(target=endpoint.serve_forever, daemon=True).start()
        settings = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(secure.keys / "server.pem"),
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": f"http://127.0.0.1:{endpoint.server_port}/token",
            "sasl.oauthbearer.client.id": "broker",
            "sasl.oauthbearer.client.secret": PASSWORD,
        }
        with pytest.raises(BrokerError, match="could not get a token"):
            Connection(secure.sasl, settings=settings | {"sasl.oauthbearer.client.secret": "wrong"}).check()
        assert sends_and_serves(secure, secure.sasl, settings, registry)
        endpoint.shutdown()


def test_credentials_that_expire_while_idle_are_said_once_and_read_again(secure, registry, tmp_path):
    plain, secret = secure.fresh_topics(), tmp_path / "password"
    secure.set_password("rotating", "first-horse")
    secure.grant(plain.topic_prefix, [("rotating", *rest) for user, *rest in least_acls() if user == "serve"])
    secret.write_text("first-horse\n")
    connection = Connection(secure.sasl, topic_prefix=plain.topic_prefix)
    settings = secure.scram("rotating", "") | {"sasl.password.file": str(secret)}
    with Serve(connection, registry, env=variables(connection, settings)) as serve:
        serve.ready()
        secure.set_password("rotating", "second-horse")
        wait_until(lambda: serve.metric("kafka_errors_total", kind="credentials") and serve.get("/readyz")[0] == 503)
        assert serve.get("/healthz")[0] == 200
        with Publisher(plain) as publisher:
            publisher.send(SPECTRUM)
        secret.write_text("second-horse\n")
        wait_until(lambda: serve.metric("inputs_total") == 1)
        errors = [entry["message"] for entry in map(json.loads, serve.log.splitlines()) if entry["level"] == "error"]
        assert errors
        assert all("refused the credentials" in error for error in errors)
        assert "horse" not in serve.log
