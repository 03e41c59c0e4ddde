"""Every role behind SASL and TLS to Kafka, and TLS to PostgreSQL."""

import shutil
import subprocess
import sys
from contextlib import ExitStack, closing

from headrace.stack import tools
from headrace.stack.kafka import Broker
from headrace.stack.postgres import Postgres
from tests.support.deployment import Deployment
from tests.support.gateway import Gateway, ok
from tests.support.servers import Servers

PASSWORD = "kafka-secret-1"
LOGIN = (
    "org.apache.kafka.common.security.plain.PlainLoginModule required "
    f'username="headrace" password="{PASSWORD}" user_headrace="{PASSWORD}";'
)
SERVICE = """
from headrace import Client
with Client(timeout_seconds=120) as hr:
    hr.wallets.top_up(10, reference="r")
    batch = hr.batches.wait(hr.batches.submit([1], kind="noop", request_id="r").batch_id)
    print(batch.status, hr.keys.create().api_key)
"""


def certificate(folder):
    key, cert = folder / "server.key", folder / "server.crt"
    openssl = [tools.postgres_bin() / "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*openssl, *subject, "-keyout", key, "-out", cert], check=True)
    (folder / "broker.pem").write_text(key.read_text() + cert.read_text())
    return key, cert


def test_every_role_works_with_sasl_and_tls(tmp_path):
    key, cert = certificate(tmp_path)
    properties = {
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.broker.plain.sasl.jaas.config": LOGIN,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tmp_path / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": cert,
    }
    broker = Broker(tmp_path, protocol="SASL_SSL", properties=properties)
    with ExitStack() as cleanup:
        cleanup.callback(broker.kill)
        broker.start(wait=False)
        plain = Postgres(tmp_path)
        cleanup.callback(plain.stop)
        plain.start()
        plain.stop()
        data = next((tmp_path / "postgres").rglob("postgresql.conf")).parent
        for file in (key, cert):
            shutil.chown(shutil.copy(file, data), data.stat().st_uid)
        postgres = Postgres(tmp_path, settings={"ssl": "on"})
        cleanup.callback(postgres.stop)
        postgres.start()
        broker.wait_ready()

        servers = Servers(broker.address, f"{postgres.url}?sslmode=verify-full&sslrootcert={cert}")
        secure = {
            "kafka_protocol": "SASL_SSL",
            "kafka_sasl_mechanism": "PLAIN",
            "kafka_username": "headrace",
            "kafka_password": PASSWORD,
            "kafka_ca_file": str(cert),
        }
        deployment = cleanup.enter_context(closing(Deployment(servers, tmp_path, **secure)))
        for role in ("processor", "projector", "worker"):
            deployment.start(role)
        gateway = cleanup.enter_context(closing(Gateway(deployment)))
        deployment.cli("status", "--wait-seconds", 90)
        printed = subprocess.check_output([sys.executable, "-c", SERVICE], env=deployment.env)
        status, api_key = printed.decode().split()
        assert status == "completed"
        assert ok(gateway.api(api_key).get("/wallet"))["spent"] == 10
        ours = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE datname = %s"
        assert {row["ssl"] for row in deployment.sql(ours, deployment.name)} == {True}

        wrong = deployment.cli("sources", "list", check=False, env={"HEADRACE_KAFKA_PASSWORD": "x"})
        assert wrong.returncode == 1
        assert "uthentication failed" in wrong.stderr
        assert not any(PASSWORD in role.output() for role in deployment.roles)
