"""Three real Kafka brokers that enforce ACLs on their SASL listeners."""

from pathlib import Path

from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.support.broker import HOST, PASSWORD, USERNAME, Broker, free_ports, new_cluster_id

SIZE = 3
LOGIN = ["--sasl-username", USERNAME, "--sasl-password", PASSWORD]
_PORTS_PER_NODE = 5
_LISTENER = "SASL"


class _Node(Broker):
    replicas = SIZE

    def __init__(self, cluster, number, ports):
        super().__init__(cluster.folder / str(number), secure=True, ports=ports)
        self.number, self._cluster = number, cluster

    def _membership(self):
        voters = (f"{n.number}@{HOST}:{n.ports['CONTROLLER']}" for n in self._cluster.nodes)
        settings = {
            "node.id": self.number,
            "controller.quorum.voters": ",".join(voters),
            "offsets.topic.replication.factor": SIZE,
            "transaction.state.log.replication.factor": SIZE,
            "transaction.state.log.min.isr": SIZE - 1,
            "leader.imbalance.check.interval.seconds": 10,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        return settings, [f"--cluster-id={self._cluster.id}"]


class Cluster:
    """It stands in for a `Broker`. The plain listeners allow everything, for the tests' own use."""

    replicas = SIZE
    admin, create_topic, configs = Broker.admin, Broker.create_topic, Broker.configs

    def __init__(self, folder):
        self.folder, self.id = Path(folder), new_cluster_id()
        ports = free_ports(SIZE * _PORTS_PER_NODE)
        self.nodes = [_Node(self, n + 1, ports[n::SIZE]) for n in range(SIZE)]
        self.address = ",".join(node.address for node in self.nodes)

    def __enter__(self):
        try:
            for node in self.nodes:  # None serves before most are up.
                node.launch()
            for node in self.nodes:
                node.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()

    def url(self, topic):
        """An address at which USERNAME may do only what `allow` has granted."""
        return f"kafka://{','.join(f'{HOST}:{n.ports[_LISTENER]}' for n in self.nodes)}/{topic}"

    def allow(self, kind, name, *operations):
        """A name that ends with a dot is a prefix."""
        match = ACLResourcePatternType["PREFIXED" if name.endswith(".") else "LITERAL"]
        pattern = ResourcePattern(ResourceType[kind], name, match)
        acls = [
            ACL(f"User:{USERNAME}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)
            for operation in operations
        ]
        with self.admin() as admin:
            assert not admin.create_acls(acls)["failed"]

    def allow_as_documented(self, sources, sinks, group=None):
        """The ACLs of docs/kafka.md and docs/scaling.md, and no more."""
        for topic in sources:
            self.allow("TOPIC", topic, "READ", "DESCRIBE_CONFIGS")
        for topic in sinks:
            self.allow("TOPIC", topic, "WRITE", "CREATE", "DESCRIBE_CONFIGS")
        if group:
            own = f"stream-logit.{group}."
            self.allow("GROUP", group, "READ")
            self.allow("TRANSACTIONAL_ID", own, "WRITE")
            self.allow("TOPIC", own, "CREATE", "READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS")

    def partitions(self, topic):
        with self.admin() as admin:
            return admin.describe_topics([topic])[0]["partitions"]

    def leader(self, topic):
        """That of its first partition."""
        first = min(self.partitions(topic), key=lambda partition: partition["partition_index"])
        return self.nodes[first["leader_id"] - 1]
