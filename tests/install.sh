# shellcheck shell=bash
# Sourced by tests/run. Installs what the tests lack, or says exactly what to install.

clients=$PWD/tests/clients
PATH=$clients/.node/bin:$PATH:/usr/sbin:/sbin

step() { printf '\n== %s\n' "$1"; }
has() { command -v "$1" >/dev/null; }
lacks() {
  echo "tests/run needs $1" >&2
  exit 1
}

install_programs() {
  local pair missing=()
  # PROGRAM:DEBIAN_PACKAGE
  for pair in caddy:caddy cc:gcc chromium:chromium curl:curl dig:bind9-dnsutils file:file git:git \
    ip:iproute2 nginx:nginx-light pebble:pebble ps:procps python3:python3-venv script:bsdutils \
    shellcheck:shellcheck; do
    has "${pair%:*}" || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" -ne 0 ] || ! has apt-get; then
    lacks "more programs. On Debian: sudo apt-get install ${missing[*]}"
  fi
  step "Installing ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_node() {
  if has node && [ "$(node -p 'parseInt(process.versions.node)')" -ge 22 ]; then return 0; fi
  has micromamba || lacks "Node.js 22 or later on PATH, or micromamba to install it with."
  step "Installing Node.js 22"
  micromamba create -y -q -p "$clients/.node" -c conda-forge nodejs=22
  hash -r
}

# Each is installed again when its list has changed since.
install_clients() {
  if ! cmp -s "$clients/package-lock.json" "$clients/node_modules/.installed"; then
    step "Installing the JavaScript clients"
    npm ci --prefix "$clients" --no-audit --no-fund --ignore-scripts
    cp "$clients/package-lock.json" "$clients/node_modules/.installed"
  fi
  if ! cmp -s "$clients/requirements.txt" "$clients/.venv/.installed"; then
    step "Installing the Python client"
    python3 -m venv "$clients/.venv" || lacks "Python 3.11 or later with venv. On Debian: sudo apt-get install python3-venv"
    "$clients/.venv/bin/pip" install -q -r "$clients/requirements.txt"
    cp "$clients/requirements.txt" "$clients/.venv/.installed"
  fi
}

has cargo || lacks "Rust 1.95 or later: https://rustup.rs"
{ cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1 || rustup component add clippy rustfmt
install_programs
install_node
install_clients
