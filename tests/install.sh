# shellcheck shell=bash
# Sourced by the scripts beside it. Installs what the tests lack, or says exactly what to install.

clients=$PWD/tests/clients
tools=$PWD/target/tools
PATH=$clients/.node/bin:$PATH:$tools/checkers/bin:$tools/installers/bin:/usr/sbin:/sbin

step() { printf '\n== %s\n' "$1"; }
has() { command -v "$1" >/dev/null; }
lacks() {
  echo "$0 needs $1" >&2
  exit 1
}

# Each argument is PROGRAM:DEBIAN_PACKAGE.
install_programs() {
  local pair missing=()
  for pair in "$@"; do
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

# Usage: install_from_conda FOLDER WHAT_TO_DO_OTHERWISE PACKAGE...
install_from_conda() {
  local folder=$1 otherwise=$2
  shift 2
  [ "$(cat "$folder/.installed" 2>/dev/null)" != "$*" ] || return 0
  has micromamba || lacks "$otherwise, or micromamba to install that with."
  step "Installing $*"
  # Windows' standard library is only offered to a machine that claims to be one.
  CONDA_OVERRIDE_WIN=10 micromamba create -y -q -p "$folder" -c conda-forge "$@"
  echo "$*" >"$folder/.installed"
  hash -r
}

install_node() {
  if has node && [ "$(node -p 'parseInt(process.versions.node)')" -ge 22 ]; then return 0; fi
  install_from_conda "$clients/.node" "Node.js 22 or later on PATH" nodejs=22
}

# Each is installed again when its list has changed since.
install_clients() {
  if ! cmp -s "$clients/package-lock.json" "$clients/node_modules/.installed"; then
    step "Installing the JavaScript clients"
    # If it is a link, npm would empty the folder that it leads to.
    rm -rf "$clients/node_modules"
    npm ci --prefix "$clients" --no-audit --no-fund --ignore-scripts
    cp "$clients/package-lock.json" "$clients/node_modules/.installed"
  fi
  if ! cmp -s "$clients/requirements.txt" "$clients/.venv/.installed"; then
    step "Installing the Python client"
    rm -rf "$clients/.venv"
    python3 -m venv "$clients/.venv" || lacks "Python 3.11 or later with venv. On Debian: sudo apt-get install python3-venv"
    "$clients/.venv/bin/pip" install -q -r "$clients/requirements.txt"
    cp "$clients/requirements.txt" "$clients/.venv/.installed"
  fi
}

has cargo || lacks "Rust 1.95 or later: https://rustup.rs"
{ cargo clippy --version && cargo fmt --version; } >/dev/null 2>&1 || rustup component add clippy rustfmt
install_programs caddy:caddy cc:gcc chromium:chromium curl:curl dig:bind9-dnsutils faketime:faketime \
  file:file git:git haproxy:haproxy hostname:hostname ip:iproute2 \
  javac:default-jdk-headless minisign:minisign mount:mount nginx:nginx-light pebble:pebble \
  perl:perl ps:procps /usr/bin/python3:python3 python3:python3-venv script:bsdutils \
  dbus-daemon:dbus-daemon dbus-send:dbus-bin gnome-keyring-daemon:gnome-keyring secret-tool:libsecret-tools \
  visudo:sudo xev:x11-utils xterm:xterm Xvfb:xvfb \
  shellcheck:shellcheck strace:strace systemd-analyze:systemd useradd:passwd \
  {mvn,keytool}:maven /usr/bin/pip3:python3-pip ssh:openssh-client sshd:openssh-server \
  gs:ghostscript heif-enc:libheif-examples qpdf:qpdf localc:libreoffice-calc loimpress:libreoffice-impress \
  lowriter:libreoffice-writer {nsenter,prlimit,setpriv,unshare}:util-linux
install_node
install_clients
if ! { has go && has pnpm && has uv; }; then
  install_from_conda "$tools/installers" "go, pnpm and uv on PATH" go-nocgo uv pnpm nodejs=22
fi
