name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - name: Check that the tag is the crate's version
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  wheel:
    needs: version
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: linux-x86_64, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, platform: linux-aarch64, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, platform: macos-x86_64, target: x86_64-apple-darwin }
          # The ARM runner has 7 GB, which the compiler of Lance alone would fill.
          - { runner: macos-15-intel, platform: macos-aarch64, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    # A hosted job may take 360.
    timeout-minutes: 330
    env:
      # The two largest crates take 10 GB together, of the 14 or 16 that these runners have.
      CARGO_BUILD_JOBS: 2
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - run: scripts/wheel --target ${{ matrix.target }}
      - name: Make an archive of the wheel's binary
        run: |
          unzip -j dist/*.whl '*.data/scripts/mini'
          chmod 755 mini
          tar -czf "dist/mini-$GITHUB_REF_NAME-${{ matrix.platform }}.tar.gz" LICENSE README.md mini
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.platform }}
          path: dist

  installed:
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: linux-x86_64 }
          - { runner: ubuntu-24.04-arm, platform: linux-aarch64 }
          # LanceDB's last wheel for this one, 0.25, cannot write rows through a catalog.
          - { runner: macos-15-intel, platform: macos-x86_64, tests: -k clean }
          - { runner: macos-15, platform: macos-aarch64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.10"
      - uses: actions/download-artifact@v8
        with:
          name: ${{ matrix.platform }}
          path: dist
      - if: matrix.platform == 'linux-x86_64'
        run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - run: scripts/test-wheel ${{ matrix.tests }}

  suite:
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          name: linux-x86_64
          path: dist
      # scripts/setup installs the other programs with conda.
      - run: echo "$CONDA/condabin" >> "$GITHUB_PATH"
      - run: scripts/test --wheel

  source:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/test-wheel --source
      - run: pip install build && python -m build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: source
          path: dist

  image:
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          name: linux-x86_64
          path: dist
      - run: pip install --constraint <(grep -v '\[' tests/requirements.txt) lancedb pylance
      - run: IMAGE="mini:$GITHUB_REF_NAME" scripts/test-image --build-arg SOURCE=wheel
      - run: docker save "mini:$GITHUB_REF_NAME" | gzip > "mini-$GITHUB_REF_NAME-image-x86_64.tar.gz"
        shell: bash
      - uses: actions/upload-artifact@v7
        with:
          name: image
          path: mini-*.tar.gz

  publish:
    needs: [installed, suite, source, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Push the image
        if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          docker load --input "mini-$GITHUB_REF_NAME-image-x86_64.tar.gz"
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_TOKEN"
          docker tag "mini:$GITHUB_REF_NAME" "$IMAGE:$GITHUB_REF_NAME"
          docker push "$IMAGE:$GITHUB_REF_NAME"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum mini-*.tar.gz mini_lakehouse-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes mini-*.tar.gz mini_lakehouse-* SHA256SUMS

  pypi:
    needs: publish
    if: vars.PUBLISH_TO_PYPI == 'true'
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: mkdir dist && mv mini_lakehouse-* dist
      - uses: pypa/gh-action-pypi-publish@release/v1
