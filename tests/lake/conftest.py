import fcntl
import shutil
import subprocess

import pytest

from support import fixtures


@pytest.fixture
def unpacked():
    """The test tables, fresh. Their place is fixed, so checkouts take turns."""
    with open(f"{fixtures.ROOT}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(fixtures.ROOT, ignore_errors=True)
        subprocess.run(["tar", "-C", fixtures.ROOT.parent, "-xzf", fixtures.ARCHIVE], check=True, capture_output=True)
        yield fixtures.ROOT
        shutil.rmtree(fixtures.ROOT)
