#!/usr/bin/env bash
# Runs every check, even after one fails. `./dev lint` installs the tools and configures build/.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
status=0

# check 'PATHSPEC...' XARGS_ARGUMENT...
check() {
  local pathspecs
  read -ra pathspecs <<<"$1"
  echo "Checking $1: ${*:2}"
  git ls-files -z --cached --others --exclude-standard -- "${pathspecs[@]}" |
    xargs -0 "${@:2}" || status=1
}

check 'dev .ci/run *.sh' shellcheck --external-sources
check '*.py' /usr/bin/python3 -m black --quiet --check --diff
check '*.py' /usr/bin/python3 -m flake8
check '*.py :!tests' /usr/bin/python3 -m mypy --strict
check '*tsconfig.json' -n 1 tests/e2e/clients/node_modules/.bin/tsc --project
check '*.rb' rubocop --cache false --format quiet
check '*.php' phpcs --standard=PSR12 -n
# shellcheck disable=SC2016 # gofmt succeeds even when it prints changes.
check '*.go' bash -c '! gofmt -d "$@" 2>&1 | grep .' gofmt
check '*.go' -n 1 env GO111MODULE=off GOPATH=/usr/share/gocode CGO_ENABLED=0 go vet
check '*.java' javac -Xlint:all -Werror -d build/java -cp /usr/share/java/spymemcached.jar
check '*.cpp *.h' clang-format-22 --dry-run --Werror
check '*.cpp *.h' /usr/bin/python3 scripts/check_includes.py
check tests/sim/mutate.py -I {} /usr/bin/python3 {} --check
check '*.cpp' /usr/bin/python3 scripts/run_clang_tidy.py
check 'tests/lint/test_*.py' /usr/bin/python3 -m pytest -q
exit "$status"
