"""A real single-node Apache Kafka. Run as a module, it serves 127.0.0.1:9092 until interrupted."""

import base64
import contextlib
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType

HOST = "127.0.0.1"
USERNAME, PASSWORD = "reader", "correct-horse-battery"
PROGRAMS = {"java": "Java 25", "mvn": "Maven"}

_POM = Path(__file__).with_name("pom.xml")
_CACHE = Path(__file__).parents[2] / ".cache"
_SECURE_LISTENERS = {"TLS": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}
_SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_QUICK_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 200,
    "broker.session.timeout.ms": 4000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.cleaner.backoff.ms": 1000,
}


class BrokerError(Exception):
    """The broker cannot start."""


class Broker:
    """Keeps its data in `folder`. With `secure`, which needs openssl, it has three more listeners.

    `TLS` demands a client certificate. `SASL` and `SASLTLS` take USERNAME and PASSWORD by PLAIN
    or SCRAM. One self-signed `certificate` and its `key` serve as authority, server and client.
    """

    replicas = 1

    def __init__(self, folder, port=None, *, secure=False, ports=None):
        self.folder = Path(folder)
        self.certificate = self.folder / "certificate.pem"
        self.key = self.folder / "key.pem"
        self._secure_listeners = _SECURE_LISTENERS if secure else {}
        names = ["PLAINTEXT", "CONTROLLER", *self._secure_listeners]
        self.ports = dict(zip(names, ports or free_ports(len(names)), strict=False))
        if port:
            self.ports["PLAINTEXT"] = port
        self.address = f"{HOST}:{self.ports['PLAINTEXT']}"
        self._properties = self.folder / "server.properties"
        self._log = self.folder / "broker.log"
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """Return once it serves. Starting a running broker does nothing."""
        self.launch()
        try:
            self._await_start()
        except BaseException:
            self.kill()
            raise

    def launch(self):
        if self._process:
            return
        _check_free(self.ports["PLAINTEXT"])
        java = ["java", *_QUICK_JVM, "-cp", f"{_jars()}/*"]
        if not self._properties.exists():
            self._format(java)
        with self._log.open("wb") as log:
            command = [*java, "kafka.Kafka", self._properties]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)

    def stop(self):
        if self._process:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(30)
            self.kill()

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    @contextlib.contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def restart(self):
        self.stop()
        self.start()

    def wait(self):
        return self._process.wait()

    def url(self, topic, listener="PLAINTEXT"):
        return f"kafka://{HOST}:{self.ports[listener]}/{topic}"

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def create_topic(self, partitions=1, configs=None, name=None):
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        topic = {
            "num_partitions": partitions,
            "replication_factor": self.replicas,
            "configs": configs or {},
        }
        with self.admin() as admin:
            admin.create_topics({name: topic})
            _await_leaders(admin, name, partitions)
        return name

    def configure(self, topic, configs):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, configs)
        with self.admin() as admin:
            admin.alter_configs([resource])
            while any(self.configs(topic)[name] != value for name, value in configs.items()):
                time.sleep(0.05)

    def has_open_transactions(self):
        with self.admin() as admin:
            found = admin.list_transactions().values()
        return any(t.state.name.startswith(("ONGOING", "PREPARE")) for own in found for t in own)

    def configs(self, topic):
        with self.admin() as admin:
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            found = admin.describe_configs([resource], config_filter="all")["topic"][topic]
        return {name: config["value"] for name, config in found.items()}

    def add_partitions(self, topic, total):
        """Grow the topic to `total` partitions."""
        with self.admin() as admin:
            admin.create_partitions({topic: total})
            _await_leaders(admin, topic, total)

    def _await_start(self):
        deadline = time.monotonic() + 120
        while b"Kafka Server started" not in (log := self._log.read_bytes()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise BrokerError(f"Kafka did not start: {log[-2000:].decode(errors='replace')}")
            time.sleep(0.05)

    def _format(self, java):
        self.folder.mkdir(parents=True, exist_ok=True)
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **self._secure_listeners}
        listeners = ",".join(f"{name}://{HOST}:{port}" for name, port in self.ports.items())
        settings = {
            **_SETTINGS,
            "log.dirs": self.folder / "data",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        }
        users = []
        if self._secure_listeners:
            settings |= self._tls_settings() | _sasl_settings()
            users = [f"--add-scram={kind}=[name={USERNAME},password={PASSWORD}]" for kind in _SCRAM]
        own_settings, options = self._membership()
        settings |= own_settings
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        _run([*java, "kafka.tools.StorageTool", "format", *options, "-c", self._properties, *users])

    def _membership(self):
        """The settings that make it part of its cluster, and the options to format it with."""
        quorum = {"controller.quorum.bootstrap.servers": f"{HOST}:{self.ports['CONTROLLER']}"}
        return quorum, ["--standalone", f"--cluster-id={new_cluster_id()}"]

    def _tls_settings(self):
        make_certificate(self.certificate, self.key)
        keystore = self.folder / "keystore.pem"
        keystore.write_bytes(self.key.read_bytes() + self.certificate.read_bytes())
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.tls.ssl.client.auth": "required",
        }


def make_certificate(certificate, key):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=broker -addext"
    _run([*request.split(), f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", certificate])


def new_cluster_id():
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def _sasl_settings():
    package = "org.apache.kafka.common.security"
    logins = {"PLAIN": f'{package}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'}
    logins |= dict.fromkeys(_SCRAM, f"{package}.scram.ScramLoginModule required;")
    return {"sasl.enabled.mechanisms": ",".join(logins)} | {
        f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": login
        for listener in ("sasl", "sasltls")
        for mechanism, login in logins.items()
    }


def _await_leaders(admin, topic, partitions):
    for _ in range(600):
        (found,) = admin.describe_topics([topic])
        if sum(part["leader_id"] >= 0 for part in found["partitions"]) == partitions:
            return
        time.sleep(0.05)
    raise BrokerError(f"the partitions of {topic} got no leader")


def _check_free(port):
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        raise BrokerError(f"port {port} is busy: stop what listens on {HOST}:{port}") from None


def _jars():
    jars = _CACHE / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        _CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as scratch:
            fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={scratch}/jars"]
            _run(["mvn", "--batch-mode", "--quiet", "--file", _POM, *fetch])
            with contextlib.suppress(OSError):  # Another process was quicker.
                Path(scratch, "jars").rename(jars)
    return jars


def _run(command):
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise BrokerError(f"{command[0]} failed: {(result.stdout + result.stderr)[-2000:]}")


def main():
    for program, what_to_install in PROGRAMS.items():
        if not shutil.which(program):
            sys.exit(f"{program} is missing: install {what_to_install}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as folder, Broker(folder, 9092) as broker:
            print(f"Kafka is ready on {broker.address}. Ctrl-C stops it and drops its topics.")
            sys.stdout.flush()
            sys.exit(f"Kafka stopped with status {broker.wait()}")
    except BrokerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
