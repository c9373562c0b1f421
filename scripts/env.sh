# shellcheck shell=bash
# Sourced by the scripts beside it: goes to the repository's root and makes sure
# that cgo finds UCX.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
if ! command -v go >/dev/null; then
  echo "Install Go 1.24 or later: https://go.dev/doc/install" >&2
  exit 1
fi
export CGO_ENABLED=1
{ command -v gcc && pkg-config --exists ucx; } >/dev/null 2>&1 || scripts/setup gcc libc6-dev pkg-config libucx-dev
