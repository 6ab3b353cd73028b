"""mutate.py [NAME...]: disables each safeguard in turn, and fails unless the simulation detects the damage.

The source marks each safeguard with the `safeguard!` macro, which src/common/mutation.rs describes. This script uses
the same test binary as `make soak`, and disables a safeguard by naming it in the environment variable WITHOUT. A
safeguard in the code of compaction or of demotion is tested by the scenario for that, and any other by the general one.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SEEDS = os.environ.get("SEEDS", "0..2000")
SAFEGUARD = re.compile(r'safeguard!\(\s*"([^"]+)"')
COMPACTION_CODE = ROOT / "src/tasks/compaction"


def find_safeguards() -> dict[str, Path]:
    """Returns the file of each safeguard, in the order of their names."""
    files: dict[str, Path] = {}
    for file in (ROOT / "src").rglob("*.rs"):
        for name in SAFEGUARD.findall(file.read_text()):
            files[name] = file
    return dict(sorted(files.items()))


def build_test_binary() -> str:
    command = ["cargo", "test", "--locked", "--release", "--lib", "--no-run"]
    command.append("--message-format=json-render-diagnostics")
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    messages = [json.loads(line) for line in output.splitlines()]
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def find_violation(binary: str, safeguard: str, file: Path) -> str | None:
    """Runs the simulation without one safeguard, and describes the first seed that fails."""
    environment = os.environ | {"WITHOUT": safeguard, "SEEDS": SEEDS}
    test = "simulation::every_promise_holds"
    label = "seed"
    if file.is_relative_to(COMPACTION_CODE):
        test += "_during_compaction"
        label = "compaction seed"
        environment["ONLY"] = "compaction"
    elif file.name == "demoted.rs":
        test += "_during_failovers"
        label = "failover seed"
        environment["ONLY"] = "failover"
    result = subprocess.run([binary, "--exact", test], env=environment, capture_output=True, text=True)
    violation = re.search(r"SEEDS=(\d+) replays this: (.*)", result.stdout)
    if violation is None:
        return None
    return f"{label} {violation[1]}, {violation[2]}"


def main() -> None:
    safeguards = find_safeguards()
    selected = sys.argv[1:] or list(safeguards)
    for name in selected:
        if name not in safeguards:
            sys.exit(f"No safeguard is named {name!r}. Search src/ for `safeguard!` to see the names.")
    binary = build_test_binary()
    undetected = 0
    for name in selected:
        violation = find_violation(binary, name, safeguards[name])
        print(f"{name}: {violation or 'NOT DETECTED'}", flush=True)
        if violation is None:
            undetected += 1
    print(f"The simulation detected {len(selected) - undetected} of {len(selected)} mutations.")
    sys.exit(1 if undetected else 0)


if __name__ == "__main__":
    main()
