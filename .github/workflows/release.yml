# Pushing a tag such as v0.1.0 drafts a release. docs/releasing.md says what to set up first.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  # Built into the binaries: the channel of `edgeward update`.
  EDGEWARD_RELEASE_MANIFEST: ${{ github.server_url }}/${{ github.repository }}/releases/latest/download/release.json
  EDGEWARD_RELEASE_KEY: ${{ vars.MINISIGN_PUBLIC_KEY }}

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Ubuntu sets the oldest glibc that the binaries run on.
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu, binary: edgeward-linux-x86_64 }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu, binary: edgeward-linux-aarch64 }
          - { os: macos-15, target: aarch64-apple-darwin, binary: edgeward-macos-aarch64 }
          - { os: macos-15, target: x86_64-apple-darwin, binary: edgeward-macos-x86_64 }
          - { os: windows-2025, target: x86_64-pc-windows-msvc, binary: edgeward-windows-x86_64, suffix: .exe }
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - run: ': "${EDGEWARD_RELEASE_KEY:?set the variable MINISIGN_PUBLIC_KEY of this repository}"'
      - uses: actions/checkout@v4
      - uses: ./.github/actions/dist
      - run: rustup target add "$TARGET"
      - name: Build the archive and its checksum
        run: |
          dist build --tag "$GITHUB_REF_NAME" --artifacts local --target "$TARGET" --output-format json >manifest.json
          mkdir built
          mv manifest.json "built/$TARGET-dist-manifest.json"
          cp "target/distrib/edgeward-$TARGET".* built/
          cp "target/$TARGET/dist/edgeward${{ matrix.suffix }}" "built/${{ matrix.binary }}${{ matrix.suffix }}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: built

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/dist
      - run: sudo apt-get update && sudo apt-get install -y minisign
      - uses: actions/download-artifact@v4
        with:
          path: target/distrib
          merge-multiple: true
      - name: Build the installers
        run: |
          dist build --tag "$GITHUB_REF_NAME" --artifacts global
          rm target/distrib/*dist-manifest.json
      - name: Sign every file
        env:
          SECRET_KEY: ${{ secrets.MINISIGN_SECRET_KEY }}
        run: |
          echo "$SECRET_KEY" >"$RUNNER_TEMP/minisign.key"
          .github/sign-release "${GITHUB_REF_NAME#v}" target/distrib "$RUNNER_TEMP/minisign.key"
          rm "$RUNNER_TEMP/minisign.key"
          minisign -V -P "$EDGEWARD_RELEASE_KEY" -m target/distrib/release.json
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md NOTICE target/distrib/*
