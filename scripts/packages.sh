# The Debian 12 packages that each ./dev command needs, and how they are installed.
# GCC 16, CMake 4.4 and Node.js 26 are newer than Debian's, and must be on the PATH already.
# shellcheck shell=bash disable=SC2034

build_packages=(
  ccache ninja-build pkg-config libc6-dev
  libboost1.81-dev libc-ares-dev libcli11-dev libfmt-dev libgtest-dev libspdlog-dev libssl-dev
  libxxhash-dev libyaml-cpp-dev libzstd-dev zlib1g-dev
)
run_packages=(memcached python3 python3-pymemcache)
test_packages=(
  memcached nutcracker libmemcached-tools dnsmasq-base
  libsasl2-modules python3-cryptography sasl2-bin
  python3-pytest python3-pytest-timeout python3-pytest-xdist python3-yaml
  python3-binary-memcached python3-django python3-pylibmc python3-pymemcache
  time zstd
  chromium chromium-driver python3-selenium prometheus python3-prometheus-client
  ca-certificates dpkg-dev file python3-jsonschema systemd
  php-cli php-memcached
  ruby ruby-dalli
  default-jdk-headless libspymemcached-java
  golang-go golang-github-bradfitz-gomemcache-dev
)
bench_packages=(libmemcached-tools memcached nutcracker openssl python3 python3-yaml valgrind)
fuzz_packages=(clang-22 libclang-rt-22-dev llvm-22)
lint_packages=(
  black clang-22 clang-format-22 clang-tidy-22 flake8 git mypy python3-typeshed shellcheck
  php-codesniffer rubocop
)

# Without it, clang takes the standard library of Debian's older GCC.
clang_flag_for_gcc_library() {
  echo "--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")"
}

install_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
    install -y -qq --no-install-recommends "${missing[@]}"
}
