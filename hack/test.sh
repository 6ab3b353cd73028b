#!/usr/bin/env bash
# test.sh [lint] [rust] [lake] [install] [cluster]: runs these tiers, or all, and installs what they need.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
cd "$LAKEWARDEN_ROOT"
scratch=$(mktemp -d) cluster=
trap 'wait; rm -rf "$scratch"' EXIT

tier_lint() {
  cargo fmt --check
  cargo fmt --check --manifest-path fuzz/.crate/Cargo.toml
  cargo clippy --locked --all-targets --all-features -- --deny warnings
  cp Cargo.lock fuzz/.crate/
  cargo clippy --quiet --manifest-path fuzz/.crate/Cargo.toml -- --deny warnings
  python hack/mutate.py --check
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
}

tier_rust() { cargo test --locked; }

tier_lake() { pytest tests/lake; }

# Both ways of installing, outside the checkout. The debug profile reuses what the other tiers have compiled.
tier_install() {
  cargo package --locked --allow-dirty --no-verify --quiet --target-dir "$scratch/packaged"
  tar -C "$scratch" --touch -xzf "$scratch"/packaged/package/lakewarden-*.crate
  local install=(cargo install --locked --debug --quiet --target-dir "$CARGO_TARGET_DIR")
  (
    cd "$scratch"
    "${install[@]}" --root from-package --path lakewarden-*/
    "${install[@]}" --root from-git --git "file://$LAKEWARDEN_ROOT" --rev "$(git -C "$LAKEWARDEN_ROOT" rev-parse HEAD)"
    for root in from-package from-git; do
      "$root/bin/lakewarden" demo >demo.txt
      [ "$(grep -c '^removed' demo.txt)" = 3 ]
      echo "installed $root, the demo removes its 3 orphans"
    done
  )
  # These builds have replaced the checkout's binary, which Cargo would not notice.
  cargo clean --quiet --package lakewarden
}

# The cluster's tests mostly wait, so they run beside the other tiers, and their output comes last.
start_cluster_tier() {
  local obstacle
  if ! obstacle=$(hack/cluster.sh check); then
    echo "THE CLUSTER TIER DID NOT RUN: $obstacle." >&2
    [ -z "${CI:-}" ]
    return
  fi
  hack/tools.sh cluster
  hack/image.sh
  hack/cluster.sh with pytest tests/cluster >"$scratch/cluster.log" 2>&1 &
  cluster=$!
}

tier_cluster() {
  [ -n "$cluster" ] || return 0
  tail --pid="$cluster" --follow --lines=+1 "$scratch/cluster.log"
  wait "$cluster"
}

[ $# -gt 0 ] || set -- lint rust lake install cluster
for tier; do
  declare -F "tier_$tier" >/dev/null || { sed -n 2p "$0" >&2; exit 2; }
done

if [ "$*" != rust ]; then
  hack/tools.sh &
  cargo build --locked
  wait $!
  # The tests get a copy, since the install tier replaces the checkout's.
  export LAKEWARDEN_BINARY=$scratch/lakewarden
  cp "$CARGO_TARGET_DIR/debug/lakewarden" "$LAKEWARDEN_BINARY"
fi

[[ " $* " != *" cluster "* ]] || start_cluster_tier
for tier; do
  echo "== $tier (at ${SECONDS}s)"
  "tier_$tier"
done
echo "== finished in ${SECONDS}s"
