#!/usr/bin/env bash
# Starts a temporary cluster, and runs the end-to-end test on it with its output shown.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
cd "$LAKEWARDEN_ROOT"

obstacle=$(hack/cluster.sh check) || { echo "This machine cannot run the cluster: $obstacle. Try: make demo" >&2; exit 1; }
hack/tools.sh cluster
hack/image.sh
hack/cluster.sh with pytest --capture=no tests/cluster/test_whole_path.py
