"""measure.py COMMAND...: runs it, and prints a last line with its seconds and peak MiB.

A child's peak starts from its parent's, so this is a process of its own, and imports nothing large.
"""

import os
import sys
import time

started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\n[{time.monotonic() - started}, {usage.ru_maxrss >> 10}]", end="")
sys.exit(os.waitstatus_to_exitcode(status))
