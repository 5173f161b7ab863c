name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/mini
            ~/.cargo/registry
          key: test-${{ matrix.runner }}-${{ env.RUSTUP_TOOLCHAIN }}-${{ hashFiles('Cargo.lock', 'tests/requirements.txt', 'scripts/setup') }}
      # scripts/setup installs the other programs with conda, which only the Linux runner has.
      - if: runner.os == 'Linux'
        run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - if: runner.os == 'macOS'
        run: brew install micromamba
      - run: .ci/run

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: pip install --constraint <(grep -v '\[' tests/requirements.txt) lancedb pylance
      - run: scripts/test-install --debug
      - run: scripts/test-image --build-arg FEATURES=iceberg --build-arg PROFILE=dev
