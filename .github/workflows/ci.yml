name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, cargo xtask package --test]
    name: ${{ matrix.command }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # The tasks install Debian's packages, and the tests load BPF programs into the runner's kernel.
    container:
      image: rust:1.95-bookworm
      options: --privileged --pid=host --cgroupns=host
    steps:
      - uses: actions/checkout@v4
      - name: Trust the checkout, which belongs to the runner's user
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/phpbpf
            /usr/local/cargo/bin/bpf-linker
            /usr/local/cargo/registry
          key: ${{ strategy.job-index }}-${{ hashFiles('Cargo.lock', 'xtask/src/**') }}
      - run: ${{ matrix.command }}
      - if: matrix.command != '.ci/run'
        uses: actions/upload-artifact@v4
        with:
          name: phpbpf
          path: target/dist
