from confluent_kafka.admin import ConfigResource

from tests.parts import run


def test_create_sets_sizes_and_retention_and_can_be_repeated(kafka):
    prefix = f"{kafka.topic_prefix}other."
    first = run("topics", "create", "--topic-prefix", prefix, "--partitions", 5, "--retention-days", 2)
    assert f"{prefix}spectra: created, 5 partitions" in first.stdout
    assert f"{prefix}spectra: exists, 5 partitions" in run("topics", "create", "--topic-prefix", prefix).stdout

    admin = kafka.admin()

    def setting(role, name):
        (answer,) = admin.describe_configs([ConfigResource("topic", prefix + role)]).values()
        return int(answer.result()[name].value)

    assert setting("alerts", "retention.ms") == -1
    assert setting("spectra", "retention.ms") == 2 * 86_400_000
    assert setting("rejected", "max.message.bytes") > setting("spectra", "max.message.bytes") > 1_000_000


def test_more_replicas_than_nodes_is_refused(kafka):
    result = run("topics", "create", "--replication", 3, check=False)
    assert (result.returncode, result.stderr) == (
        1,
        "Error: 3 replicas need as many Kafka nodes, and the cluster has 1\n",
    )
