name: checks

on:
  push:
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    # The scripts install Debian's packages, and the tests make namespaces.
    container:
      image: golang:1.26-bookworm
      options: --privileged --shm-size 1g
    env:
      GOFLAGS: -buildvcs=false # the checkout belongs to another user
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # scripts/test-install needs the commit that grpclink requires
      - run: scripts/setup bzip2
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Allow the user namespaces that tests make
        run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - name: Quick checks
        if: github.event_name == 'push' || github.event_name == 'pull_request'
        run: .ci/run
      # The runner's Docker builds and runs the images.
      - name: Long checks
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: git config --global safe.directory "$PWD" && scripts/setup docker.io && scripts/check-all
