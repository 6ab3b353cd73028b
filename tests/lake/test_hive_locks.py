"""A lock that a killed worker has left in a real Hive Metastore does not block the table's writers for ever."""

import subprocess
import threading

import pytest
from hive_metastore import ThriftHiveMetastore
from hive_metastore.ttypes import (
    CheckLockRequest,
    LockComponent,
    LockLevel,
    LockRequest,
    LockType,
    ShowLocksRequest,
    UnlockRequest,
)
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TMessageType
from thrift.transport.TTransport import TMemoryBuffer

from support import faults, product

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


@pytest.fixture
def subject(request, s3, tmp_path):
    with faults.table_under_test("hive with locks", s3, request.getfixturevalue, tmp_path) as subject:
        yield subject


def locks(hive, subject):
    with hive.client() as thrift:
        return thrift.show_locks(ShowLocksRequest(*subject.table.name())).locks


def kill_during_commit(subject, lands):
    """Sends SIGKILL to an expiry while it holds the lock."""
    manifests = product.manifests(subject.spec, subject.identifier, NO_RETENTION, subject.secrets, "expireSnapshots")
    worker = subprocess.Popen([product.BINARY, "run", "-f", "-"], stdin=subprocess.PIPE, text=True)
    handled = threading.Event()

    def kill(deliver):
        worker.kill()
        if lands:
            deliver()
        handled.set()
        return "lost"

    subject.faults.script = [kill]
    worker.communicate(manifests, timeout=60)
    assert handled.wait(30)


def age_heartbeats(subject, minutes, also_requests=True):
    """Makes the proxy report that each lock's last heartbeat, and its request, were some minutes earlier."""

    def edit(method, answer):
        if method != "show_locks":
            return answer
        reader = TBinaryProtocol(TMemoryBuffer(answer))
        _, _, sequence = reader.readMessageBegin()
        result = ThriftHiveMetastore.show_locks_result()
        result.read(reader)
        for lock in result.success.locks:
            lock.lastheartbeat -= minutes * 60_000
            marker, separator, requested = lock.agentInfo.rpartition("-at-")
            if separator and also_requests:
                lock.agentInfo = f"{marker}-at-{int(requested) - minutes * 60_000}"
        writer = TBinaryProtocol(buffer := TMemoryBuffer())
        writer.writeMessageBegin(method, TMessageType.REPLY, sequence)
        result.write(writer)
        return buffer.getvalue()

    subject.faults.edit_answer = edit


def test_the_lock_of_a_commit_that_has_landed_is_released_at_once(subject, hive):
    kill_during_commit(subject, lands=True)
    assert len(locks(hive, subject)) == 1

    assert subject.resolve().result["succeeded"] == 1

    assert locks(hive, subject) == []
    subject.write()


def test_a_lock_is_kept_and_named_until_no_swap_can_be_under_way(subject, hive):
    kill_during_commit(subject, lands=False)
    (lock,) = locks(hive, subject)

    age_heartbeats(subject, minutes=14)
    early = subject.resolve()
    assert f"lock {lock.lockid}" in early.message
    # The clock of the metastore's database may be wrong.
    age_heartbeats(subject, minutes=60, also_requests=False)
    subject.resolve()
    age_heartbeats(subject, minutes=16)
    subject.resolve("--dry-run")
    assert len(locks(hive, subject)) == 1

    assert subject.resolve().result["releasedLocks"] == 1
    assert locks(hive, subject) == []
    subject.write()


def test_only_silent_locks_of_lakewarden_are_released(subject, hive):
    component = LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, *subject.table.name())
    age_heartbeats(subject, minutes=60)
    ended = threading.Event()
    with hive.client() as thrift:
        foreign = thrift.lock(LockRequest([component], user="u", hostname="h", agentInfo="Iceberg-1"))
        alive = thrift.lock(LockRequest([component], user="u", hostname="h", agentInfo="lakewarden-a.1-at-0"))

        def keep_waiting():
            while not ended.wait(1):
                thrift.check_lock(CheckLockRequest(alive.lockid))

        (waiter := threading.Thread(target=keep_waiting)).start()
        result = subject.resolve().result
        ended.set()
        waiter.join()

        assert "releasedLocks" not in result
        assert {lock.lockid for lock in locks(hive, subject)} == {foreign.lockid, alive.lockid}
        for lock in alive, foreign:
            thrift.unlock(UnlockRequest(lock.lockid))


def test_any_run_that_changes_the_table_releases_an_abandoned_lock(subject, hive):
    """A worker that lost the metastore while it waited has no unknown commit that resolveCommits would look at."""
    component = LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, *subject.table.name())
    with hive.client() as thrift:
        thrift.lock(LockRequest([component], user="u", hostname="h", agentInfo="lakewarden-a.1-at-0"))
    age_heartbeats(subject, minutes=16)
    assert (subject.clean().reason, locks(hive, subject)) == ("Completed", [])
