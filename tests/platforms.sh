#!/usr/bin/env bash
# The checks for macOS and Windows.
#   tests/platforms.sh          On Linux: clippy for both targets.
#   tests/platforms.sh wine     On Linux: the portable tests, built for Windows and run by Wine.
#   tests/platforms.sh native   On macOS or Windows: the portable tests.
set -euo pipefail
cd "$(dirname "$0")/.."

# Every unit test, and the tests of the binary that need no other program.
portable_tests() {
  local status=0 skips
  read -ra skips <<<"${SKIPS-}"
  cargo test --workspace --locked --no-fail-fast "$@" --lib --bins || status=$?
  cargo test --workspace --locked "$@" --test it -- files:: gate::oauth gate::tokens install:: ${skips[@]+"${skips[@]}"} || status=$?
  return $status
}

clippy_for_both() {
  local target targets=(aarch64-apple-darwin x86_64-pc-windows-msvc)
  for target in "${targets[@]}"; do
    [ ! -d "$(rustc --print target-libdir --target "$target")" ] || continue
    install_from_conda "$tools/cross" "\`rustup target add ${targets[*]}\`" \
      rust=1.96.0 rust-std-{aarch64-apple-darwin,x86_64-pc-windows-msvc}=1.96.0
    PATH=$tools/cross/bin:$PATH
  done
  # Clippy links nothing, so the C code of ring and SQLite only has to seem compiled.
  mkdir -p "$tools"
  cat >"$tools/no-compiler" <<'STUB'
#!/bin/sh
while [ $# -gt 0 ]; do
  case $1 in
    -o) : >"$2" ;;
    -Fo*) : >"${1#-Fo}" ;;
    -out:*) : >"${1#-out:}" ;;
    *.a) : >"$1" ;;
  esac
  shift
done
STUB
  chmod +x "$tools/no-compiler"
  for target in "${targets[@]}"; do
    step "Clippy for $target"
    env {CC,AR}_"${target//-/_}=$tools/no-compiler" \
      cargo clippy --workspace --all-targets --locked --target-dir target/cross --target "$target" -- -D warnings
  done
}

tests_under_wine() {
  install_programs wine:wine x86_64-w64-mingw32-gcc:gcc-mingw-w64-x86-64-win32
  # Stripped, since Wine reads the whole binary at each start.
  local build=(--target-dir target/wine --target x86_64-pc-windows-gnu --config profile.dev.package.edgeward.strip=true)
  if [ ! -d "$(rustc --print target-libdir --target x86_64-pc-windows-gnu)" ]; then
    install_from_conda "$tools/wine" "\`rustup target add x86_64-pc-windows-gnu\`" rust=1.95.0 rust-src=1.95.0
    export PATH=$tools/wine/bin:$PATH RUSTC_BOOTSTRAP=1
    build+=(-Zbuild-std)
  fi
  # Wine 8 lacks the library that Rust takes random bytes from.
  mkdir -p "$tools/dlls"
  x86_64-w64-mingw32-gcc -shared -o "$tools/dlls/bcryptprimitives.dll" -x c - -ladvapi32 <<'DLL'
unsigned char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long length) {
  return SystemFunction036(bytes, length);
}
DLL
  export WINEPREFIX=$tools/wine-prefix WINEDEBUG=-all WINEDLLOVERRIDES=winedbg.exe=d
  export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
  cargo test --workspace --locked "${build[@]}" --lib --bins --test it --no-run
  # Wine 8 can't rename over an open file, as Windows 10 can. So each edit takes a second and two
  # change ids on its way to being written in place, which these tests don't allow for.
  export SKIPS="--skip any_sequence_undone --skip two_clients_editing --skip undo_steps_back --skip the_owner_sees_and_undoes"
  step "Tests under Wine, with $SKIPS"
  # shellcheck disable=SC2016 # The inner shell expands them.
  unshare --net --map-root-user bash -ec "$(declare -f portable_tests)"'
    ip link set lo up
    wineboot --init
    cp "$0" "$WINEPREFIX/drive_c/windows/system32/"
    portable_tests --offline "$@"' "$tools/dlls/bcryptprimitives.dll" "${build[@]}"
}

if [ "${1-}" = native ]; then
  portable_tests "${@:2}"
  exit
fi
# shellcheck source=tests/install.sh
source tests/install.sh
if [ "${1-}" = wine ]; then tests_under_wine; else clippy_for_both; fi
