name: CI
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The tests upgrade from the last release's chart.
      - uses: actions/setup-go@v5
        with:
          go-version-file: go/go.mod
          cache-dependency-path: "*/go.sum"
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          components: clippy, rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  # These need the internet, or minutes of compiling, so .ci/run leaves them out.
  rust-api:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: dtolnay/rust-toolchain@1.95.0
      - uses: taiki-e/install-action@v2
        with:
          tool: cargo-deny,cargo-semver-checks
      - run: make check-dependencies check-semver
      - run: cargo check --locked --no-default-features
