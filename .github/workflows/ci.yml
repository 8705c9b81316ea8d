name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.100 && rustup component add clippy rustfmt
      - uses: actions/setup-node@v4
        with:
          node-version: 26
      - run: .ci/run
      - name: Install the package and run the demo
        run: sudo dpkg --install "$(packaging/deb/build)" && belay demo
      - uses: actions/upload-artifact@v4
        with:
          name: deb
          path: target/*.deb

  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup default 1.100 && rustup component add clippy rustfmt
      - run: cargo clippy --locked --workspace -- -D warnings
      - run: cargo test --locked -p belay-text -p belay-syntax -p belay-merge -p belay-edit -p belay-csv -p belay-client
      - run: cargo install --path . --locked && belay demo
      - run: belay service install && belay doctor && belay service uninstall
