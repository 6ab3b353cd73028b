#!/usr/bin/env bash
# Shows the whole path on a throw-away cluster, by running its end-to-end test aloud.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
cd "$LAKEWARDEN_ROOT"

obstacle=$(hack/cluster.sh check) || { echo "This machine cannot run the cluster: $obstacle. Try: make demo" >&2; exit 1; }
hack/tools.sh cluster
hack/image.sh
hack/cluster.sh with pytest --capture=no tests/cluster/test_whole_path.py
