# A tag such as v1.2.3 builds, tests and publishes a GitHub release. A run started by hand does all but publish.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  TOOLCHAIN: 1.95.0

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      number: ${{ steps.read.outputs.number }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Read the version, and compare the tag with it
        id: read
        run: |
          number=$(python3 -c 'import tomllib; print(tomllib.load(open("Cargo.toml", "rb"))["workspace"]["package"]["version"])')
          if [[ $GITHUB_REF_TYPE == tag && $GITHUB_REF_NAME != "v$number" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but Cargo.toml has version $number."
            exit 1
          fi
          echo "number=$number" >> "$GITHUB_OUTPUT"

  tests:
    needs: version
    uses: ./.github/workflows/ci.yml

  # Each platform is built on a machine of its own kind, which can then run what it has built.
  build:
    name: ${{ matrix.target }}
    needs: version
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm}
          - {target: aarch64-apple-darwin, runner: macos-15}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 150
    env:
      VERSION: ${{ needs.version.outputs.number }}
      PLATFORM: ${{ matrix.target }}
      CARGO_PROFILE_RELEASE_STRIP: symbols
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # The wheel serves this version and all later ones.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      # On Linux the binary is built in the wheel's container, so that it too needs no more than glibc 2.28.
      - name: Build the wheel, and on Linux the binary
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: ${{ env.TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --out dist
          before-script-linux: cargo build --release --locked --package shardmill --target ${{ matrix.target }}
      - name: Build the binary on macOS
        if: runner.os == 'macOS'
        run: cargo "+$TOOLCHAIN" build --release --locked --package shardmill --target "$PLATFORM"
      - name: Pack the binary
        run: |
          name=shardmill-$VERSION-$PLATFORM
          mkdir "$RUNNER_TEMP/$name"
          cp "target/$PLATFORM/release/shardmill" LICENSE README.md "$RUNNER_TEMP/$name"
          tar -czf "dist/$name.tar.gz" -C "$RUNNER_TEMP" "$name"
      - run: .ci/smoke binary dist/*.tar.gz "$VERSION"
      - run: .ci/smoke python dist/*.whl "$VERSION"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  sources:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      VERSION: ${{ needs.version.outputs.number }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: rustup toolchain install "$TOOLCHAIN" --profile minimal && rustup default "$TOOLCHAIN"
      - name: Pack the crates, and build each from its package
        run: cargo package --workspace --exclude shardmill-python --locked
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - run: .ci/smoke python dist/*.tar.gz "$VERSION"
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist
          if-no-files-found: error

  # The image is not published. This checks that users can build it from the tag.
  image:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: docker build --tag shardmill .
      - run: docker run --rm shardmill demo demo

  # The only job that may write. It runs none of the project's code.
  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [tests, build, sources, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Publish the files with their checksums
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum shardmill-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes shardmill-* SHA256SUMS
