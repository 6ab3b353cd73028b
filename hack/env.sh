# shellcheck shell=bash
# The other scripts source this file. It sets the paths of the tools, and keeps test clients on this machine.
LAKEWARDEN_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export LAKEWARDEN_ROOT
export LAKEWARDEN_CACHE=${LAKEWARDEN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lakewarden}
export LAKEWARDEN_TOOLS=$LAKEWARDEN_CACHE/tools
# The target folder is outside the checkout, so that a fresh clone can reuse it.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$LAKEWARDEN_CACHE/target}
# The unit tests enable this feature. Debug builds for the other tiers enable it too, so that they share dependencies.
export LAKEWARDEN_TEST_FEATURES=--features=tokio/test-util
export JAVA_HOME=$LAKEWARDEN_TOOLS/conda/lib/jvm
export PATH=$LAKEWARDEN_TOOLS/venv/bin:$LAKEWARDEN_TOOLS/bin:$PATH
# A client that has no credentials contacts loopback instead of a cloud's metadata service.
export GCE_METADATA_HOST=127.0.0.1:1
export GCE_METADATA_IP=127.0.0.1:1
export IDENTITY_ENDPOINT=http://127.0.0.1:1
export AWS_EC2_METADATA_DISABLED=true
export AWS_METADATA_ENDPOINT=http://127.0.0.1:1
export MINIO_UPDATE=off
export PYTHONDONTWRITEBYTECODE=1
export LAKEWARDEN_IMAGE=localhost/lakewarden:test
export LAKEWARDEN_IMAGE_TAR=$LAKEWARDEN_CACHE/image.tar
