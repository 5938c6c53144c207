"""Reads a queue's lag with the requests that KEDA's nats-jetstream scaler makes of a cluster."""

import json

from tests.deploy.node import SERVERS


def lag(node, trigger):
    """None where KEDA would report an error, and leave the number of pods as it is."""
    host, port = trigger["natsServerMonitoringEndpoint"].split(":")
    service = node.manifests.one("Service", host.split(".")[0])
    assert host.split(".")[1:] == [service["metadata"]["namespace"], "svc"]
    assert service["spec"]["clusterIP"] == "None", "only a headless Service has a name for each pod"

    def ask(server, path):
        return json.loads(node.get(server, port, path) or "{}")

    facts = ask(SERVERS[0], "/varz")
    assert not facts.get("connect_urls"), "KEDA would ask those addresses instead"
    for route in facts["cluster"]["urls"]:
        server = route.split(".")[0]
        report = ask(server, f"/jsz?acc={trigger['account']}&consumers=true&config=true")
        consumers = (
            consumer
            for account in report.get("account_details", ())
            for stream in account.get("stream_detail", ())
            if (account["name"], stream["name"]) == (trigger["account"], trigger["stream"])
            for consumer in stream.get("consumer_detail", ())
        )
        for consumer in consumers:
            leads = consumer.get("cluster", {}).get("leader") == server
            if leads and consumer["name"] == trigger["consumer"]:
                return consumer["num_pending"] + consumer["num_ack_pending"]
    return None


def lags(node, role):
    triggers = node.manifests.one("ScaledObject", role)["spec"]["triggers"]
    return [lag(node, trigger["metadata"]) for trigger in triggers]
