#!/usr/bin/env bash
# Builds the Dockerfile into $LAKEWARDEN_IMAGE_TAR with no container engine and no registry.
# A Debian root with this machine's Rust toolchain stands in for the builder image.
# It is unoptimised, for speed; OPT_LEVEL=3 gives what users get.
set -euo pipefail
# shellcheck source=hack/env.sh
. "$(dirname "$0")/env.sh"
export BUILDAH_ISOLATION=chroot
builder=localhost/lakewarden-builder:bookworm

if ! buildah inspect --type image "$builder" >/dev/null 2>&1; then
  rootfs=$(mktemp --suffix .tar)
  trap 'rm -f "$rootfs"' EXIT
  mmdebstrap --quiet --variant=essential --include=gcc,libc6-dev,ca-certificates bookworm "$rootfs"
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$rootfs" /
  buildah config --env PATH=/opt/rust/bin:/usr/bin:/bin --env CARGO_HOME=/opt/cargo \
    --env CARGO_NET_OFFLINE=true "$container"
  buildah commit --quiet --rm "$container" "$builder"
fi

cd "$LAKEWARDEN_ROOT"
cargo fetch --locked --quiet
level=${OPT_LEVEL:-0}
target=$LAKEWARDEN_CACHE/image-target-$level
mkdir -p "$target"
buildah build --pull-never --build-arg BUILDER="$builder" --tag "$LAKEWARDEN_IMAGE" \
  --build-arg CARGO_PROFILE_RELEASE_OPT_LEVEL="$level" \
  --volume "$(rustc --print sysroot):/opt/rust:ro" \
  --volume "${CARGO_HOME:-$HOME/.cargo}/registry:/opt/cargo/registry" \
  --volume "$target:/build/target" .
rm -f "$LAKEWARDEN_IMAGE_TAR"
buildah push --quiet "$LAKEWARDEN_IMAGE" "docker-archive:$LAKEWARDEN_IMAGE_TAR:$LAKEWARDEN_IMAGE"
buildah rmi "$LAKEWARDEN_IMAGE" >/dev/null
