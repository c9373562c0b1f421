# shellcheck shell=bash
# Sourced by .ci/run and scripts/check-all: installs both versions of UCX that
# they test on. The newer comes from conda-forge, through micromamba.
unset UCX_PREFIX
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"

step() { echo "== $* (at ${SECONDS}s)"; "$@"; }

scripts/setup ucx-utils iproute2 nftables mpich
newer_ucx=${XDG_CACHE_HOME:-$HOME/.cache}/ucxrx/ucx-1.22.0
[ -f "$newer_ucx/lib/pkgconfig/ucx.pc" ] || step micromamba create -y -q -p "$newer_ucx" -c conda-forge ucx=1.22.0

# Each tells the tests where the other version is.
on_system_ucx() { UCXRX_TEST_NEWER_UCX=$newer_ucx/lib "$@"; }
on_newer_ucx() { UCXRX_TEST_OLDER_UCX=$(pkg-config --variable=libdir ucx) UCX_PREFIX=$newer_ucx "$@"; }
