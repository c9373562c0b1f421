# shellcheck shell=bash
# Sourced by the scripts beside it: goes to the repository's root and makes sure
# that cgo finds UCX, the one under UCX_PREFIX if that is set.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
if ! command -v go >/dev/null; then
  echo "Install Go 1.24 or later: https://go.dev/doc/install" >&2
  exit 1
fi
export CGO_ENABLED=1
{ command -v gcc && command -v pkg-config; } >/dev/null || scripts/setup gcc libc6-dev pkg-config
if [ -n "${UCX_PREFIX:-}" ]; then
  if [ ! -f "$UCX_PREFIX/lib/pkgconfig/ucx.pc" ]; then
    echo "UCX_PREFIX is $UCX_PREFIX, which has no lib/pkgconfig/ucx.pc: name the directory that UCX is installed in" >&2
    exit 1
  fi
  export PATH=$UCX_PREFIX/bin:$PATH
  # With the first alone, Go's cache and the loader would both keep the system's UCX.
  export PKG_CONFIG_PATH=$UCX_PREFIX/lib/pkgconfig CGO_LDFLAGS="-O2 -g '-Wl,-rpath,$UCX_PREFIX/lib'"
  export -n UCX_PREFIX # UCX would take it for a setting
else
  pkg-config --exists ucx || scripts/setup libucx-dev
fi

# Runs a command in each module, and fails if it does in any.
in_each_module() {
  local module status=0
  for module in . grpclink grpclink/oteltest; do
    (cd $module && "$@") || status=$?
  done
  return $status
}
