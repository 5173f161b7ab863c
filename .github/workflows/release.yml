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
      - uses: actions/checkout@v4
      - name: Check that the tag is the crate's version
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  binary:
    needs: version
    strategy:
      matrix:
        # An older Linux, because a binary needs at least the C library that it was built with.
        include:
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-aarch64 }
          - { runner: macos-15-intel, platform: macos-x86_64 }
          - { runner: macos-15, platform: macos-aarch64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --profile engine --features engine
      - run: target/engine/mini run -tableBucket=vectors:LANCE,warehouse -- target/engine/mini health
      - run: tar -czf "mini-$GITHUB_REF_NAME-${{ matrix.platform }}.tar.gz" LICENSE README.md -C target/engine mini
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: mini-*.tar.gz

  image:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install --constraint <(grep -v '\[' tests/requirements.txt) lancedb pylance
      - run: IMAGE="mini:$GITHUB_REF_NAME" scripts/test-image
      - run: docker save "mini:$GITHUB_REF_NAME" | gzip > "mini-$GITHUB_REF_NAME-image-x86_64.tar.gz"
        shell: bash
      - uses: actions/upload-artifact@v4
        with:
          name: image
          path: mini-*.tar.gz

  publish:
    needs: [binary, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@v4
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
          sha256sum mini-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes mini-*.tar.gz SHA256SUMS
