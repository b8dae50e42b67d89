"""Uses the server at PUBSUB_EMULATOR_HOST through Google's client, as an independent check of it.

The one argument names the scenario.
"""

import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from queue import Queue
from typing import Any, TypeVar

import grpc
from google import pubsub_v1
from google.api_core.exceptions import AlreadyExists, InvalidArgument, NotFound, ServiceUnavailable
from google.auth.credentials import AnonymousCredentials
from google.cloud.pubsub_v1 import PublisherClient, SubscriberClient
from google.cloud.pubsub_v1.subscriber.exceptions import AcknowledgeStatus
from google.cloud.pubsub_v1.types import PublisherOptions
from google.pubsub_v1.services.schema_service.transports import SchemaServiceGrpcTransport

HOST = os.environ["PUBSUB_EMULATOR_HOST"]
PROJECT = "projects/check"
TOPIC = f"{PROJECT}/topics/feed"
SUBSCRIPTION = f"{PROJECT}/subscriptions/feed"
PATIENCE = 60

T = TypeVar("T")

publisher = PublisherClient(
    credentials=AnonymousCredentials(),
    publisher_options=PublisherOptions(enable_message_ordering=True),
)
subscriber = SubscriberClient(credentials=AnonymousCredentials())


def create_feed(**options: bool) -> None:
    publisher.create_topic(name=TOPIC)
    subscriber.create_subscription({"name": SUBSCRIPTION, "topic": TOPIC, **options})


def consume(count: int, handle: Callable[[Any], T]) -> list[T]:
    """Streams that many messages, and returns what `handle` made of each."""
    handled: Queue[T] = Queue()
    stream = subscriber.subscribe(SUBSCRIPTION, lambda message: handled.put(handle(message)))
    try:
        return [handled.get(timeout=PATIENCE) for _ in range(count)]
    finally:
        stream.cancel()


def pull_one() -> Any:
    response = subscriber.pull(subscription=SUBSCRIPTION, max_messages=1)
    return response.received_messages[0]


def error_of(call: Callable[[], object]) -> Exception | None:
    try:
        call()
    except Exception as error:
        return error
    return None


def schemas() -> None:
    transport = SchemaServiceGrpcTransport(channel=grpc.insecure_channel(HOST))
    service = pubsub_v1.SchemaServiceClient(transport=transport)
    first = service.create_schema(
        {"parent": PROJECT, "schema_id": "number", "schema": {"type_": 2, "definition": '"int"'}}
    )
    service.commit_schema({"name": first.name, "schema": {"type_": 2, "definition": '"long"'}})
    settings = {"schema": first.name, "encoding": "BINARY"}
    publisher.create_topic({"name": TOPIC, "schema_settings": settings})
    subscriber.create_subscription(name=SUBSCRIPTION, topic=TOPIC, ack_deadline_seconds=30)

    assert publisher.get_topic(topic=TOPIC).schema_settings.schema == first.name
    assert list(publisher.list_topic_subscriptions(topic=TOPIC)) == [SUBSCRIPTION]
    assert subscriber.get_subscription(subscription=SUBSCRIPTION).ack_deadline_seconds == 30
    assert isinstance(error_of(lambda: publisher.create_topic(name=TOPIC)), AlreadyExists)
    assert isinstance(error_of(lambda: publisher.get_topic(topic=TOPIC + "-not")), NotFound)

    message_id = publisher.publish(TOPIC, b"\x02", colour="red").result(PATIENCE)
    message = pull_one().message
    assert (message.message_id, message.data) == (message_id, b"\x02")
    assert abs(message.publish_time.timestamp() - time.time()) < PATIENCE
    stamp = message.attributes
    assert (stamp["colour"], stamp["googclient_schemaencoding"]) == ("red", "BINARY")
    revision = f"{stamp['googclient_schemaname']}@{stamp['googclient_schemarevisionid']}"
    assert service.get_schema({"name": revision, "view": "FULL"}).definition == '"long"'


def over_rest(client: Any) -> Any:
    transport = client.get_transport_class("rest")
    return client(
        transport=transport(host=HOST, url_scheme="http", credentials=AnonymousCredentials())
    )


def rest() -> None:
    schemas()
    topics = over_rest(pubsub_v1.PublisherClient)
    subscriptions = over_rest(pubsub_v1.SubscriberClient)
    topic = topics.get_topic(topic=TOPIC)
    assert topic == publisher.get_topic(topic=TOPIC)
    assert list(topics.list_topic_subscriptions(topic=TOPIC)) == [SUBSCRIPTION]
    subscription = subscriptions.get_subscription(subscription=SUBSCRIPTION)
    assert subscription == subscriber.get_subscription(subscription=SUBSCRIPTION)
    assert isinstance(error_of(lambda: topics.get_topic(topic=TOPIC + "-not")), NotFound)

    service = over_rest(pubsub_v1.SchemaServiceClient)
    newest = service.get_schema({"name": topic.schema_settings.schema, "view": "BASIC"})
    assert (newest.type_.name, newest.definition) == ("AVRO", "")
    revision = f"{newest.name}@{newest.revision_id}"
    assert service.get_schema({"name": revision, "view": "FULL"}).definition == '"long"'

    question = {"resource": TOPIC, "permissions": ["pubsub.topics.publish"]}
    for client in (topics, publisher):
        assert client.test_iam_permissions(question).permissions == question["permissions"]


def exactly_once() -> None:
    create_feed(enable_exactly_once_delivery=True)
    for number in range(50):
        publisher.publish(TOPIC, str(number).encode())
    outcomes = consume(50, lambda it: (int(it.data), it.ack_with_response().result(PATIENCE)))
    assert sorted(outcomes) == [(number, AcknowledgeStatus.SUCCESS) for number in range(50)]


def stale_ack_id() -> None:
    create_feed(enable_exactly_once_delivery=True)
    publisher.publish(TOPIC, b"once").result(PATIENCE)
    old = pull_one().ack_id
    subscriber.modify_ack_deadline(subscription=SUBSCRIPTION, ack_ids=[old], ack_deadline_seconds=0)
    new = pull_one().ack_id
    error = error_of(lambda: subscriber.acknowledge(subscription=SUBSCRIPTION, ack_ids=[old, new]))
    assert isinstance(error, InvalidArgument)
    assert error.metadata == {old: "PERMANENT_FAILURE_INVALID_ACK_ID"}


def transient_failure() -> None:
    create_feed(enable_exactly_once_delivery=True)
    publisher.publish(TOPIC, b"once").result(PATIENCE)
    ack_id = pull_one().ack_id
    request = {"subscription": SUBSCRIPTION, "ack_ids": [ack_id]}
    error = error_of(lambda: subscriber.acknowledge(request, retry=None))
    assert isinstance(error, ServiceUnavailable)
    assert error.metadata[ack_id].startswith("TRANSIENT_FAILURE_")


def ordering() -> None:
    create_feed(enable_message_ordering=True)
    for number in range(100):
        for key in "abc":
            publisher.publish(TOPIC, str(number).encode(), ordering_key=key).result(PATIENCE)
    received: defaultdict[str, list[int]] = defaultdict(list)

    def record(message: Any) -> None:
        received[message.ordering_key].append(int(message.data))
        message.ack()

    consume(300, record)
    assert received == {key: list(range(100)) for key in "abc"}


if __name__ == "__main__":
    scenarios = (schemas, rest, exactly_once, stale_ack_id, transient_failure, ordering)
    {scenario.__name__: scenario for scenario in scenarios}[sys.argv[1]]()
