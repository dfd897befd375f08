"""Logs that are newer, damaged, full or away."""

import asyncio
import contextlib
import errno
import sqlite3

import pytest
import redis

from greenline.bus.bus import Bus
from greenline.bus.events.batch import Notice
from greenline.bus.log import FORMAT, location_of, open_log, shown
from greenline.errors import Refusal
from tests.bus.servers import RedisServer


async def tell(place, *texts):
    """Adds notices, and returns all that the log holds."""
    async with open_log(place) as log:
        await Bus(log).publish(*(Notice(batch="b", text=text) for text in texts))
        return [entry.event.text async for entry in Bus(log).replay()]


def test_a_newer_file_is_refused_by_name_and_left_alone(tmp_path):
    asyncio.run(tell(path := tmp_path / "log.db", "one"))
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 7")
    before = path.read_bytes()
    with pytest.raises(Refusal, match=rf"format 7, and this Greenline reads up to format {FORMAT}\. Upgrade"):
        asyncio.run(tell(path))
    assert path.read_bytes() == before


def test_a_newer_log_in_redis_is_refused_by_name(tmp_path):
    with RedisServer(tmp_path) as server, redis.Redis(port=server.port, host="127.0.0.1") as client:
        asyncio.run(tell(f"{server.url}#n", "one"))
        assert client.hincrby("greenline:{n}:meta", "format") == FORMAT + 1
        with pytest.raises(Refusal, match=f"format {FORMAT + 1}"):
            asyncio.run(tell(f"{server.url}#n"))


def test_a_file_that_is_no_log_is_named_with_the_cure(tmp_path):
    (path := tmp_path / "log.db").write_text("not a database " * 100)
    with pytest.raises(Refusal, match=f"{path} is damaged.*Move it away"):
        asyncio.run(tell(path))


def test_a_restart_of_redis_is_waited_out_and_loses_nothing(tmp_path):
    async def across_restart(server):
        async with open_log(f"{server.url}#n") as log:
            await (bus := Bus(log)).publish(Notice(batch="b", text="before"))
            reading = asyncio.create_task(bus.read(1, wait=500))
            server.kill()
            writing = asyncio.create_task(bus.publish(Notice(batch="b", text="during")))
            await asyncio.to_thread(server.start)
            await writing
            assert [entry.event.text for entry in (await reading)[0]] == ["during"]

    with RedisServer(tmp_path) as server:
        asyncio.run(across_restart(server))
        assert asyncio.run(tell(f"{server.url}#n")) == ["before", "during"]


def test_a_redis_that_forgets_is_noticed(tmp_path):
    async def across_restart(server):
        async with open_log(f"{server.url}#n") as log:
            await (bus := Bus(log)).publish(Notice(batch="b", text="before"))
            _, cursor = await bus.read(0)
            server.kill()
            server.start()
            await bus.read(cursor, wait=500)

    with RedisServer(tmp_path, "--appendonly", "no") as server, pytest.raises(Refusal, match="lost events"):
        asyncio.run(across_restart(server))


def test_a_full_redis_is_a_full_disk_and_stays_whole(tmp_path):
    with RedisServer(tmp_path) as server, redis.Redis(port=server.port, host="127.0.0.1") as client:
        asyncio.run(tell(place := f"{server.url}#n", "one"))
        client.config_set("maxmemory", 1)
        with pytest.raises(OSError) as raised:
            asyncio.run(tell(place, "two", "three"))
        assert raised.value.errno == errno.ENOSPC
        client.config_set("maxmemory", 0)
        assert asyncio.run(tell(place, "two")) == ["one", "two"]


def test_a_wrong_password_or_a_stopped_server_is_refused_without_showing_the_password(tmp_path):
    with RedisServer(tmp_path, "--requirepass", "right") as server:
        url = f"redis://:%s@127.0.0.1:{server.port}#n"
        assert asyncio.run(tell(url % "right", "one")) == ["one"]
        with pytest.raises(Refusal, match=f"the bus {server.url} refuses the login"):
            asyncio.run(tell(url % "hunter2"))
    with pytest.raises(Refusal, match=f"the bus {server.url} does not answer"):
        asyncio.run(tell(url % "right"))


@pytest.mark.parametrize("bus", ["http://user:hunter2@host", "user:hunter2@host:6379", "redis://:hunter2@host:port"])
def test_a_bad_url_is_refused_without_showing_the_password(tmp_path, bus):
    with pytest.raises(Refusal, match="URL") as raised:
        asyncio.run(tell(location_of(bus, tmp_path / "log.db", "n")))
    assert "hunter2" not in str(raised.value)


def test_no_form_of_password_is_shown():
    assert shown("rediss://me:a@b#c@host:1/2?password=x#name") == "rediss://host:1/2"
