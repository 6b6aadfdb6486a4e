# shellcheck shell=bash
# What scripts/demo, scripts/test and .ci/run share. They source it, and then run in the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

BUILD=${BUILD:-build}
LLVM_VERSIONS=(19 20 21 22)
missing=()
lists_updated=false

step() { printf '\n== [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"; }
has() { command -v "$1" >/dev/null; }
has_header() { has cc && cc -E -x c - <<<"#include <$1>" &>/dev/null; }
has_gpu() { nvidia-smi -L &>/dev/null; }
# A pattern for ctest that matches just these names.
any_of() { (IFS='|' && echo "^($*)\$"); }

fail() {
  echo "error: $*" >&2
  exit 1
}

# want PACKAGE COMMAND...: notes that the package is missing, unless the command succeeds.
want() { "${@:2}" &>/dev/null || missing+=("$1"); }

apt_get() {
  local sudo=()
  has apt-get || fail "install these or their equivalents, then run this again: ${missing[*]}"
  if ((EUID != 0)); then
    has sudo || fail "have these installed, then run this again: ${missing[*]}"
    sudo=(sudo)
  fi
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

# Stands for LLVM among the missing packages until the package lists tell which version there is.
ANY_LLVM="LLVM 19 or newer"

available_llvm() {
  local version
  for version in "${LLVM_VERSIONS[@]}"; do
    if apt-cache show "llvm-$version-dev" &>/dev/null; then
      echo "llvm-$version-dev"
      return
    fi
  done
  fail "this system's packages hold no $ANY_LLVM. Install one, and name its llvm-config in LLVM_CONFIG."
}

install_missing() {
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]}"
  # One unreachable third-party source fails the update, but need not fail the installation.
  $lists_updated || apt_get update || true
  lists_updated=true
  local index
  for index in "${!missing[@]}"; do
    if [[ ${missing[index]} == "$ANY_LLVM" ]]; then missing[index]=$(available_llvm); fi
  done
  apt_get install -y --no-install-recommends "${missing[@]}"
  missing=()
}

# Succeeds for an llvm-config that is new enough and has its headers.
usable_llvm() {
  has "$1" && (($("$1" --version | cut -d. -f1) >= LLVM_VERSIONS[0])) && [[ -f $("$1" --includedir)/llvm-c/Core.h ]]
}

find_llvm() {
  local name
  for name in ${LLVM_CONFIG:-"${LLVM_VERSIONS[@]/#/llvm-config-}" llvm-config}; do
    if usable_llvm "$name"; then
      command -v "$name"
      return
    fi
  done
  return 1
}

want_build_tools() {
  want build-essential has c++
  want cmake has cmake
  want ninja-build has ninja
  want libyaml-dev has_header yaml.h
  want libjansson-dev has_header jansson.h
  # LLVM's static libraries need these two.
  want zlib1g-dev has_header zlib.h
  want libzstd-dev has_header zstd.h
  [[ -z ${LLVM_CONFIG:-} ]] || usable_llvm "$LLVM_CONFIG" || fail "LLVM_CONFIG=$LLVM_CONFIG is not $ANY_LLVM with headers"
  want "$ANY_LLVM" find_llvm
}

# configure FOLDER OPTION...
configure() { cmake -B "$1" -G Ninja --log-level=WARNING -DLLVM_CONFIG="$(find_llvm)" "${@:2}" >/dev/null; }

new_python() { python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; }
has_python_headers() {
  new_python && [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]]
}

want_sanitizers() {
  want libcmocka-dev has_header cmocka.h
  want clang-19 has clang-19
  want libclang-rt-19-dev compgen -G '/usr/lib/llvm-19/lib/clang/19/lib/*/libclang_rt.asan*'
}

want_test_tools() {
  want libcmocka-dev has_header cmocka.h
  want pkg-config has pkg-config
  [[ -z ${PYTHON:-} ]] || return 0
  want python3-dev has_python_headers
  want python3-venv python3 -c 'import ensurepip'
}

# Sets PYTHON to an environment in the build folder, unless the caller has named an interpreter that has everything.
make_python_environment() {
  [[ -z ${PYTHON:-} ]] || return 0
  new_python || fail "the tests need Python 3.11 or newer: name one that has pyproject.toml's test group in PYTHON"
  PYTHON=$(realpath -m "$BUILD/venv")/bin/python
  [[ -x $BUILD/venv/bin/uv ]] || { python3 -m venv "$BUILD/venv" && "$PYTHON" -m pip install --quiet uv; }
}

# install_python_groups GROUP...: of pyproject.toml, into that environment.
install_python_groups() {
  [[ $PYTHON == "$(realpath -m "$BUILD/venv")/bin/python" ]] || return 0
  "$BUILD/venv/bin/uv" pip install --quiet --system-certs --python "$PYTHON" "${@/#/--group=}"
}
