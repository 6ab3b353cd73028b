#!/usr/bin/env bash
# fuzz.sh [SECONDS] [TARGET...]: runs each fuzz target for that long. It needs a C++ compiler.
# Inputs that fail are saved in fuzz/.crate/artifacts.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
cd "$LAKEWARDEN_ROOT"
seconds=${1:-120}
[ $# -gt 1 ] || set -- "$seconds" avro manifests puffin vectors pages locations expressions records commits checkpoints
shift

hack/tools.sh
[ -x "$LAKEWARDEN_TOOLS/fuzz/bin/cargo-fuzz" ] ||
  cargo install --locked --debug --root "$LAKEWARDEN_TOOLS/fuzz" cargo-fuzz@0.13.2
corpus=$LAKEWARDEN_CACHE/fuzz-corpus
python fuzz/seed.py "$corpus"
cp Cargo.lock fuzz/.crate/
for target; do
  # The crate has no `unsafe` code for a sanitizer to check, and without a sanitizer the stable compiler is enough.
  "$LAKEWARDEN_TOOLS/fuzz/bin/cargo-fuzz" fuzz run --fuzz-dir fuzz/.crate --dev --sanitizer none \
    --target-dir "$LAKEWARDEN_CACHE/fuzz-target" "$target" "$corpus/$target" -- \
    -max_total_time="$seconds" -max_len=16384 -timeout=20 -rss_limit_mb=1024
done
