name: container

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # Ubuntu denies them to unconfined processes, even in a container.
      - name: Allow the user namespaces that tests make
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/container test

  rxbench:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: scripts/container rxbench doctor
      - run: scripts/container rxbench --validate --transport shm
      - run: scripts/container rxbench --validate --transport tcp
