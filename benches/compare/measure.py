"""measure.py COMMAND...: runs the command, and prints a last line with its duration in seconds and its peak MiB.

A child process inherits its parent's peak memory, so this is a separate process that imports nothing large.
"""

import os
import sys
import time

started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\n[{time.monotonic() - started}, {usage.ru_maxrss >> 10}]", end="")
sys.exit(os.waitstatus_to_exitcode(status))
