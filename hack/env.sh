# shellcheck shell=bash
# Sourced by the scripts beside it: where the tools live, and how test clients are kept local.
LAKEWARDEN_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export LAKEWARDEN_ROOT
export LAKEWARDEN_CACHE=${LAKEWARDEN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lakewarden}
export LAKEWARDEN_TOOLS=$LAKEWARDEN_CACHE/tools
# Outside the checkout, so that a fresh clone starts warm.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$LAKEWARDEN_CACHE/target}
# The unit tests enable this feature. Debug builds for the other tiers enable it too, so that they share dependencies.
export LAKEWARDEN_TEST_FEATURES=--features=tokio/test-util
export JAVA_HOME=$LAKEWARDEN_TOOLS/conda/lib/jvm
export PATH=$LAKEWARDEN_TOOLS/venv/bin:$LAKEWARDEN_TOOLS/bin:$PATH
# Should a client lack its keys, it asks loopback for an identity, and not a cloud's metadata address.
export GCE_METADATA_HOST=127.0.0.1:1 GCE_METADATA_IP=127.0.0.1:1 IDENTITY_ENDPOINT=http://127.0.0.1:1
export AWS_EC2_METADATA_DISABLED=true MINIO_UPDATE=off PYTHONDONTWRITEBYTECODE=1
export LAKEWARDEN_IMAGE=localhost/lakewarden:test LAKEWARDEN_IMAGE_TAR=$LAKEWARDEN_CACHE/image.tar
