import subprocess

import pytest

from agent.config import MqttConfig
from agent.errors import BrokerError
from agent.mqtt.connection import BrokerConnector, publish_and_confirm
from tests.support.broker import Mosquitto
from tests.support.environment import find_program


@pytest.fixture
def tls_broker(tmp_path):
    """A broker whose authority is made as in mosquitto-tls(7), without a key usage extension."""
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for arguments in (
        f"req -x509 {new_key} -subj /CN=ca -keyout ca.key -out ca.crt",
        f"req -x509 {new_key} -subj /CN=ca -keyout other.key -out other.crt",
        f"req {new_key} -subj /CN=server -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -extfile names -out server.crt",
    ):
        subprocess.run(
            [find_program("openssl"), *arguments.split()], cwd=tmp_path, check=True, capture_output=True
        )
    rules = f"user root\nallow_anonymous true\ncertfile {tmp_path}/server.crt\nkeyfile {tmp_path}/server.key"
    broker = Mosquitto(tmp_path, rules)
    broker.start()
    yield broker
    broker.stop()


async def test_ca_file_accepts_a_private_authority(tls_broker, tmp_path):
    config = MqttConfig(broker=f"mqtts://127.0.0.1:{tls_broker.port}", ca_file=tmp_path / "ca.crt")
    async with BrokerConnector(config).connect_once() as client:
        await publish_and_confirm(client, "topic", b"payload", retain=True)
        await client.subscribe("topic")
        assert (await anext(client.messages)).payload == b"payload"


@pytest.mark.parametrize(
    ("host", "ca_file", "cause"),
    [("127.0.0.1", "other.crt", "CERTIFICATE_VERIFY_FAILED"), ("localhost", "ca.crt", "Hostname mismatch")],
)
async def test_the_chain_and_the_host_name_are_verified(tls_broker, tmp_path, host, ca_file, cause):
    config = MqttConfig(broker=f"mqtts://{host}:{tls_broker.port}", ca_file=tmp_path / ca_file)
    with pytest.raises(BrokerError, match=cause):
        async with BrokerConnector(config).connect_once():
            pass
