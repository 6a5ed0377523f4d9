#!/bin/sh
# embed.sh OUTPUT: writes the files of kernel/ as C++ string constants, for source.cc to include.
set -eu
folder=$(dirname "$0")/kernel

constant() {
  printf 'constexpr char %s[] = R"embedded(' "$1"
  shift
  for file in "$@"; do
    printf '#line 1 "%s"\n' "$file"
    cat "$folder/$file"
  done
  printf ')embedded";\n'
}

{
  constant common_text dialect.cl tables.h
  constant values_text bits.cl values.cl
  constant move_text move.cl
  constant sum_text sum.cl
} >"$1"
