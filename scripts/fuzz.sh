#!/usr/bin/env bash
# fuzz.sh SECONDS [NAME...] runs the targets that `./dev fuzz` built, one for each core at a time.
# Each keeps its corpus, its log and any failing input in build-fuzz/NAME/.
set -euo pipefail
cd "$(dirname "$0")/.."
export UBSAN_OPTIONS=print_stacktrace=1

run_fuzzer() {
  local seconds=$1 name=$2 output_directory=build-fuzz/$2
  mkdir -p "$output_directory/corpus"
  [[ $name != config ]] || sed '/file/d' conf/example.yaml >"$output_directory/corpus/example"
  if "build-fuzz/${name}_fuzzer" -max_total_time="$seconds" -max_len=1024 -len_control=0 \
    -timeout=60 -dict="tests/fuzz/$name.dict" -artifact_prefix="$output_directory/" \
    "$output_directory/corpus" 2>"$output_directory/log"; then
    echo "$name: $(tail -n 1 "$output_directory/log")"
  else
    tail -n 60 "$output_directory/log"
    echo "$name: FAILED; see $output_directory/log"
    return 1
  fi
}
export -f run_fuzzer

names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(basename -s .dict tests/fuzz/*.dict)
printf '%s\n' "${names[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'run_fuzzer "$@"' bash "$1"
