#!/usr/bin/env bash
# Installs what a make target needs, unless it is there already.
#
#   setup.sh debian PACKAGE...       from Debian; on other systems it names them and goes on
#   setup.sh arm64 FOLDER PACKAGE... from Debian for arm64, unpacked into a folder
#   setup.sh pypi VENV PACKAGE...    from PyPI, into a virtual environment
#   setup.sh wheel VENV FOLDER SPEC  one wheel from PyPI, without what it depends on, into a folder
#   setup.sh conda PREFIX SPEC...    from conda-forge, into a new environment
set -euo pipefail

from_debian() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian. If the build fails, install your system's packages for: $*"
    return
  fi
  local missing=() package sudo=
  for package in "$@"; do
    dpkg-query -W -f='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing from Debian: ${missing[*]}"
  [ "$(id -u)" = 0 ] || sudo=sudo
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# With package lists of its own, so that the system gains no second architecture.
from_arm64() {
  local folder=$1 package
  shift
  [ ! -e "$folder/installed.txt" ] || return 0
  echo "Unpacking from Debian for arm64: $*"
  mkdir -p "$folder/apt/lists/partial"
  cd "$folder/apt"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD")
  "${apt[@]}" update
  "${apt[@]}" download "$@"
  for package in *.deb; do dpkg-deb -x "$package" ..; done
  printf '%s\n' "$@" >../installed.txt
}

from_pypi() {
  local venv=$1 missing=() package
  shift
  [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
  for package in "$@"; do
    grep -qxF -- "$package" "$venv/installed.txt" 2>/dev/null || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing from PyPI: ${missing[*]}"
  "$venv/bin/pip" install -q --disable-pip-version-check "${missing[@]}"
  printf '%s\n' "${missing[@]}" >>"$venv/installed.txt"
}

from_wheel() {
  local venv=$1 folder=$2
  [ ! -e "$folder/installed.txt" ] || return 0
  from_pypi "$venv"
  echo "Unpacking from PyPI: $3"
  "$venv/bin/pip" install -q --disable-pip-version-check --no-deps --ignore-installed \
    --prefix "$folder" "$3"
  echo "$3" >"$folder/installed.txt"
}

from_conda() {
  local prefix=$1
  shift
  [ ! -e "$prefix/installed.txt" ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "This target needs micromamba, to install from conda-forge: $*" >&2
    exit 1
  fi
  echo "Installing from conda-forge: $*"
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge "$@"
  printf '%s\n' "$@" >"$prefix/installed.txt"
}

"from_$1" "${@:2}"
