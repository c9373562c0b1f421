# shellcheck shell=bash
# Sourced by .ci/run and scripts/check-all: installs the versions of UCX that they
# test on. All but the system's come from conda-forge, through micromamba.
unset UCX_PREFIX
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"

step() { echo "== $* (at ${SECONDS}s)"; "$@"; }

scripts/setup ucx-utils iproute2 nftables mpich libpmix-dev
fetched=${XDG_CACHE_HOME:-$HOME/.cache}/ucxrx
fetch_ucx() { [ -f "$fetched/ucx-$1/lib/pkgconfig/ucx.pc" ] || step micromamba create -y -q -p "$fetched/ucx-$1" -c conda-forge "ucx=$1"; }
fetch_ucx 1.22.0
newer_ucx=$fetched/ucx-1.22.0

# Each tells the tests where the other version is.
on_system_ucx() { UCXRX_TEST_NEWER_UCX=$newer_ucx/lib "$@"; }
on_newer_ucx() { UCXRX_TEST_OLDER_UCX=$(pkg-config --variable=libdir ucx) UCX_PREFIX=$newer_ucx "$@"; }
