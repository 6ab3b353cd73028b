import fcntl
import shutil
import subprocess

import pytest

from support import fixtures, servers


@pytest.fixture
def unpacked():
    """The test tables, fresh. Their place is fixed, so checkouts take turns."""
    with open(f"{fixtures.ROOT}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(fixtures.ROOT, ignore_errors=True)
        subprocess.run(["tar", "-C", fixtures.ROOT.parent, "-xzf", fixtures.ARCHIVE], check=True, capture_output=True)
        yield fixtures.ROOT
        shutil.rmtree(fixtures.ROOT)


@pytest.fixture
def in_spark(spark, unpacked):
    servers.add_catalog(spark, "filesystem", {"type": "hadoop", "warehouse": f"{unpacked}/warehouse"})
    jdbc = {"type": "jdbc", "uri": f"jdbc:sqlite:{unpacked}/pyiceberg/catalog.db", "warehouse": f"{unpacked}/pyiceberg"}
    servers.add_catalog(spark, "py", jdbc)
    return lambda name: (
        f"{'py' if fixtures.EXPECTED[name]['catalog'] == 'sql' else 'filesystem'}.{fixtures.identifier(name)}"
    )
