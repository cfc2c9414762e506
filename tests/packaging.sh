#!/usr/bin/env bash
# Checks the dependencies and the workflows. Then installs edgeward from git and from its crates,
# outside the checkout, and has the official TypeScript client call a tool on each.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/install.sh
source tests/install.sh
{ has cargo-deny && has actionlint; } ||
  install_from_conda "$tools/checkers" "cargo-deny and actionlint on PATH" cargo-deny=0.19 actionlint=1.7

step "Dependencies and workflows"
cargo deny --locked check licenses bans sources
actionlint .github/workflows/*.yml

scratch=$(mktemp -d)
repository='edgeward-install-test'
trap 'rm -rf "$scratch" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$repository"-*' EXIT
# Unoptimised and in one target folder, since only the installing is under test.
export CARGO_TARGET_DIR=$PWD/target/install

# Runs in a network namespace of its own, with a scratch home.
call_a_tool() {
  set -euo pipefail
  local edgeward=$1 clients=$2
  ip link set lo up
  mkdir shared && echo "hello" >shared/hello.txt
  "$edgeward" --local --root shared >log 2>&1 &
  trap 'kill $!' EXIT
  curl -fsS --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:9998/ 2>>log | grep -i '<html' >/dev/null
  PASSPHRASE=$("$edgeward" credentials | node -p 'JSON.parse(fs.readFileSync(0)).passphrase') \
    node "$clients/official.mjs" http://127.0.0.1:9999/mcp legacy | grep -F '"text":"hello\n"' >/dev/null
}

# Usage: check_installation ROOT WHAT_UPDATE_SAYS
check_installation() {
  local edgeward=$1/bin/edgeward home=$1/home
  diff <(ls "$1/bin") <(echo edgeward)
  if ldd "$edgeward" | grep -vE 'linux-vdso|ld-linux|lib(c|m|dl|gcc_s|pthread|rt)\.so'; then
    echo "The binary needs those libraries, and should need none." >&2
    exit 1
  fi
  mkdir "$home"
  local alone=(env -i -C "$home" HOME="$home" PATH="$PATH" PROBE_RESOLVERS=127.0.0.1 unshare --net --map-root-user)
  if ! "${alone[@]}" bash -c "$(declare -f call_a_tool); call_a_tool \"\$@\"" _ "$edgeward" "$clients"; then
    cat "$home/log"
    exit 1
  fi
  { "${alone[@]}" "$edgeward" update 2>&1 || true; } | grep -F -- "$2"
  echo "A client has read a file through $edgeward."
}

step "Installing from git"
mkdir "$scratch/$repository"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$scratch/$repository"
git -C "$scratch/$repository" init -q
git -C "$scratch/$repository" add -A
git -C "$scratch/$repository" -c user.name=test -c user.email=test@example.com commit -qm test
(cd "$scratch" && cargo install -q --debug --locked --git "file://$scratch/$repository" --root from-git)
cargo package -q --workspace --exclude bare-rmcp --locked --no-verify --manifest-path "$scratch/$repository/Cargo.toml"
rm -rf "${scratch:?}/$repository" "${CARGO_HOME:-$HOME/.cargo}"/git/checkouts/"$repository"-*
check_installation "$scratch/from-git" "--git file://$scratch/$repository"

step "Installing from the crates"
version=$(cargo pkgid edgeward)
version=${version##*[#@]}
for crate in edgeward edgeward-common edgeward-ingress edgeward-probes; do
  mkdir -p "$scratch/crates/$crate"
  # With today's date, or cargo would take an earlier run's build for this one's.
  tar -xf "$CARGO_TARGET_DIR/package/$crate-$version.crate" --touch --strip-components 1 -C "$scratch/crates/$crate"
done
(
  cd "$scratch/crates/edgeward"
  # The libraries come from their crate files, in place of a registry.
  for crate in edgeward-common edgeward-ingress edgeward-probes; do
    printf '\n[patch.crates-io.%s]\npath = "../%s"\n' $crate $crate >>Cargo.toml
  done
  cargo update -q --workspace
  cargo install -q --debug --locked --path . --root "$scratch/from-crates"
)
rm -rf "$scratch/crates"
check_installation "$scratch/from-crates" "cargo install --locked --path"

# Each run builds the crates from new paths, which would pile up.
cargo clean -q -p edgeward -p edgeward-common -p edgeward-ingress -p edgeward-probes
