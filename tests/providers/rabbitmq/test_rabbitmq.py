from contextlib import closing

import pytest

import transport
from tests.support.web import rows
from transport.providers.rabbitmq import RabbitOptions
from transport.providers.rabbitmq.broker import connect
from transport.testing import Conformance, Store

pytestmark = pytest.mark.slow


class TestRabbit(Conformance):
    @pytest.fixture
    def store(self, rabbitmq):
        as_text = dict.fromkeys(["bytes", "time", "duration"], "text")
        return Store(rabbitmq, returns=as_text, keeps_empty_columns=False)


@pytest.fixture
def channel(rabbitmq):
    with closing(
        connect(RabbitOptions(host=rabbitmq["host"], port=rabbitmq["port"]))
    ) as connection:
        yield connection.channel()


def ids(settings):
    with transport.get.reader(**settings) as reader:
        return list(reader.read().get("id", []))


def publish(channel, queue, *bodies):
    channel.queue_declare(queue, durable=True)
    for body in bodies:
        channel.basic_publish("", queue, body)
    channel.queue_declare(queue, passive=True)


def test_only_a_commit_consumes(rabbitmq, monkeypatch):
    monkeypatch.setattr("transport.providers.rabbitmq.loan._MESSAGES_AT_ONCE", 300)
    transport.get.writer(**rabbitmq).write(rows(0, 1000))
    reader = transport.get.reader(**rabbitmq)
    assert len(reader.read(limit=3)) == 3
    assert list(reader.read()["id"]) == list(range(1000))
    transport.get.writer(**rabbitmq).write(rows(1000, 1001))
    reader.commit()
    assert ids(rabbitmq) == [1000]


def test_a_commit_consumes_only_the_rows_that_were_given(rabbitmq):
    transport.get.writer(**rabbitmq).write(rows(0, 6))
    reader = transport.get.reader(**rabbitmq)
    assert list(reader.read(filters=[("id", ">", 1)], limit=2)["id"]) == [2, 3]
    reader.commit()
    assert ids(rabbitmq) == [0, 1, 4, 5]


def test_a_job_consumes_only_once_it_has_committed(rabbitmq, tmp_path):
    def broken(frame):
        raise ValueError("no")

    transport.get.writer(**rabbitmq).write(rows(0, 5))
    target = {"database": str(tmp_path / "t.db"), "table": "t"}
    with pytest.raises(transport.PluginError):
        transport.get.etl(rabbitmq, target, plugins=[broken]).run()
    preview = transport.get.reader(f"amqp://localhost:{rabbitmq['port']}", queue=rabbitmq["queue"])
    assert len(preview.read()) == 5
    assert transport.get.etl(rabbitmq, target).run().rows_written == 5
    assert ids(rabbitmq) == []
    with pytest.raises(transport.StoreError, match="went back"):
        preview.commit()


def test_a_message_with_a_list_is_consumed_whole_or_not_at_all(rabbitmq, channel):
    publish(channel, rabbitmq["queue"], b'[{"id": 0}, {"id": 1}]')
    reader = transport.get.reader(**rabbitmq)
    reader.read(limit=1)
    with pytest.raises(transport.DataError, match="nothing was acknowledged"):
        reader.commit()
    assert ids(rabbitmq) == [0, 1]


def test_a_message_that_is_not_json_stays_and_can_be_read_as_text(rabbitmq, channel):
    publish(channel, rabbitmq["queue"], b"{}", b"MSH|^~")
    with pytest.raises(transport.DataError, match="Message 2"):
        ids(rabbitmq)
    assert list(transport.get.reader(**rabbitmq, format="text").read()["body"]) == ["{}", "MSH|^~"]


def test_a_full_queue_is_an_error_that_counts_rows(rabbitmq, channel):
    limits = {"x-max-length": 2, "x-overflow": "reject-publish"}
    channel.queue_declare(rabbitmq["queue"], arguments=limits)
    with pytest.raises(transport.StoreError, match="2 rows were accepted.*refused 3"):
        transport.get.writer(**rabbitmq).write(rows(0, 5))


def test_a_missing_queue_and_a_wrong_password_are_named(rabbitmq):
    with pytest.raises(transport.NotFoundError, match="no queue"):
        ids(rabbitmq)
    with pytest.raises(transport.StoreError, match="password"):
        ids({**rabbitmq, "username": "guest", "password": "not-this-one"})


@pytest.mark.parametrize("limit", [1, 3])
def test_previews_do_not_use_up_a_delivery_limit(rabbitmq, channel, limit):
    arguments = {"x-queue-type": "quorum", "x-dead-letter-exchange": "x", "x-max-length": 99}
    channel.queue_declare(
        rabbitmq["queue"], durable=True, arguments={**arguments, "x-delivery-limit": limit}
    )
    transport.get.writer(**rabbitmq).write(rows(0, 5))
    for _ in range(limit + 3):
        with transport.get.reader(**rabbitmq) as reader:
            assert len(reader.read(limit=2)) == 2
            reader.discover()
    assert sorted(ids(rabbitmq)) == list(range(5))
