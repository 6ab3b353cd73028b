#!/usr/bin/env bash
# Builds the binary as the Dockerfile does, installs the peers, and passes its arguments to benches/compare/main.py. Set
# LAKEWARDEN_BINARY to use a binary that is already built.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
cd "$LAKEWARDEN_ROOT"
hack/tools.sh bench
if [ -z "${LAKEWARDEN_BINARY:-}" ]; then
  target=$(rustc --print host-tuple)
  RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target"
  export LAKEWARDEN_BINARY=$CARGO_TARGET_DIR/$target/release/lakewarden
fi
LAKEWARDEN_LOG=error exec python benches/compare/main.py "$@"
