#!/usr/bin/env bash
# test.sh [lint] [rust] [install] [lake] [cluster]: runs these tiers, or all, and installs what they need.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
cd "$LAKEWARDEN_ROOT"
scratch=$(mktemp -d)
declare -A started

# If a tier fails, those in the background still finish, and their output is printed.
clean_up() {
  wait
  for tier in "${!started[@]}"; do cat "$scratch/$tier.log"; done
  rm -rf "$scratch"
}
trap clean_up EXIT

# start TIER COMMAND...: runs a tier that mostly waits in the background. `finish` prints its output.
start() {
  "${@:2}" >"$scratch/$1.log" 2>&1 &
  started[$1]=$!
}

finish() {
  [ -n "${started[$1]:-}" ] || return 0
  local pid=${started[$1]}
  unset "started[$1]"
  tail --pid="$pid" --follow --lines=+1 "$scratch/$1.log"
  wait "$pid"
}

tier_lint() {
  cargo fmt --check
  cargo fmt --check --manifest-path fuzz/.crate/Cargo.toml
  cargo clippy --locked --all-targets --all-features -- --deny warnings
  cp Cargo.lock fuzz/.crate/
  cargo clippy --quiet --no-default-features --manifest-path fuzz/.crate/Cargo.toml -- --deny warnings
  ruff check --no-cache .
  ruff format --no-cache --check .
  mypy --cache-dir "$scratch/mypy" hack benches fuzz/seed.py
  shellcheck --external-sources hack/*.sh .ci/run
  actionlint
  helm lint --strict --quiet charts/lakewarden
  "$LAKEWARDEN_BINARY" crds --dir "$scratch/crds"
  for copy in crds charts/lakewarden/files; do
    diff -ru "$copy" "$scratch/crds" || { echo "$copy is out of date: run make crds" >&2; return 1; }
  done
  python3 hack/reference.py --check
}

tier_rust() { cargo test --locked; }

# The lake tests are the longest tier. Those that need Spark share one JVM, and run while the other tiers compile. The
# others often wait for a server, so they run in more processes than there are cores.
lake_tests() {
  local status=0
  pytest tests/lake -m spark || status=$?
  pytest tests/lake -m "not spark" --numprocesses=3 --dist=loadfile || status=$?
  return $status
}

tier_lake() { finish lake; }

# Checks that the package of the last commit compiles, and installs the checkout, which needs no second build.
tier_install() {
  git archive --prefix=source/ HEAD | tar -C "$scratch" -x
  cargo install --locked "$LAKEWARDEN_TEST_FEATURES" --debug --quiet --target-dir "$CARGO_TARGET_DIR" \
    --root "$scratch/installed" --path .
  (
    cd "$scratch"
    cargo package --locked --no-verify --quiet --manifest-path source/Cargo.toml --target-dir packaged
    tar --touch -xzf packaged/package/lakewarden-*.crate
    (cd lakewarden-*/ && cargo check --locked "$LAKEWARDEN_TEST_FEATURES" --quiet)
    installed/bin/lakewarden demo >demo.txt
    [ "$(grep -c '^removed' demo.txt)" = 3 ]
    echo "The package compiles. The installed demo deleted its 3 orphans."
  )
}

start_cluster_tier() {
  local obstacle
  if ! obstacle=$(hack/cluster.sh check); then
    echo "THE CLUSTER TIER DID NOT RUN: $obstacle." >&2
    [ -z "${CI:-}" ]
    return
  fi
  hack/tools.sh cluster
  hack/image.sh
  start cluster hack/cluster.sh with pytest tests/cluster
}

tier_cluster() { finish cluster; }

[ $# -gt 0 ] || set -- lint rust install lake cluster
for tier; do
  declare -F "tier_$tier" >/dev/null || { sed -n 2p "$0" >&2; exit 2; }
done

if [ "$*" != rust ]; then
  hack/tools.sh &
  cargo build --locked "$LAKEWARDEN_TEST_FEATURES"
  wait $!
  # The tests use a copy of the binary, because later builds replace the original.
  export LAKEWARDEN_BINARY=$scratch/lakewarden
  cp "$CARGO_TARGET_DIR/debug/lakewarden" "$LAKEWARDEN_BINARY"
fi

[[ " $* " != *" lake "* ]] || start lake lake_tests
[[ " $* " != *" cluster "* ]] || start_cluster_tier
for tier; do
  echo "== $tier (at ${SECONDS}s)"
  case $tier in
    lake | cluster) "tier_$tier" ;;
    # These tiers compile at a lower priority, so that the tests in the background do not time out.
    *) (
      shell=$BASHPID
      renice --priority 3 "$shell" >/dev/null || true
      "tier_$tier"
    ) ;;
  esac
done
echo "== finished in ${SECONDS}s"
