#!/usr/bin/env bash
# compat.sh [hive3] [hive4] [rest] [unity] [flink] [trino] [kstatus]: runs tests/compat against these servers, or all.
# It installs what they need. To test a binary that is already built, set LAKEWARDEN_BINARY.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
cd "$LAKEWARDEN_ROOT"

known=(hive3 hive4 rest unity flink trino kstatus)
[ $# -gt 0 ] || set -- "${known[@]}"
for server; do
  [[ " ${known[*]} " == *" $server "* ]] || { sed -n 2p hack/compat.sh >&2; exit 2; }
done

hack/tools.sh compat "$@"
[ -n "${LAKEWARDEN_BINARY:-}" ] || cargo build --locked "$LAKEWARDEN_TEST_FEATURES"

# Each server has its own pytest process, so that it is stopped before the next one starts.
failed=()
for server; do
  echo "== $server (at ${SECONDS}s)"
  pytest tests/compat -m "$server" || failed+=("$server")
done
echo "== finished in ${SECONDS}s"
[ ${#failed[@]} -eq 0 ] || { echo "The tests failed for: ${failed[*]}" >&2; exit 1; }
