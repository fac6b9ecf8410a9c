#!/usr/bin/env bash
# Usage: assemble.sh BUILD_DIRECTORY ROOT
# Fills ROOT with the image's files: the sidecar, its libraries and the trusted certificates.
set -euo pipefail
build=$1
root=$2
umask 022

cmake --install "$build" --component program --prefix "$root/usr" --strip
mapfile -t libraries < <(ldd "$root/usr/bin/mcsidecar" | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1)
cp --parents --dereference "${libraries[@]}" /etc/ssl/certs/ca-certificates.crt "$root"
install -d "$root/usr/lib/ssl" "$root/etc/mcsidecar" "$root/var/lib/dpkg/status.d"
ln -s /etc/ssl/certs/ca-certificates.crt "$root/usr/lib/ssl/cert.pem"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

# Licence notices, and the dpkg records that vulnerability scanners read for library versions.
cp --dereference /etc/os-release /etc/debian_version "$root/etc"
packages=(libcli11-dev libfmt-dev libspdlog-dev libyaml-cpp-dev) # Compiled into the executable.
for library in "${libraries[@]}"; do
  packages+=("$(dpkg-query --search "*${library#/usr}" | grep -m 1 -v ^diversion | cut -d : -f 1)")
done
for package in "${packages[@]}"; do
  dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
  install -D -m 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
done
