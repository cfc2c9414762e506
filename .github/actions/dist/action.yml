name: Set up dist
description: Installs Rust and cargo-dist, and names this repository as the home of the downloads.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        rustup toolchain install 1.95 --profile minimal && rustup default 1.95
        cargo install --locked cargo-dist --version 0.33.0
        perl -pi -e 's{^\[package\]}{$&\nrepository = "$ENV{GITHUB_SERVER_URL}/$ENV{GITHUB_REPOSITORY}"}' Cargo.toml
