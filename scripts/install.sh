#!/bin/sh
# What a Debian or Ubuntu host needs, and any packages that are named.
# Each step does nothing if it has been done.
set -eu

PACKAGES="age bubblewrap buildah ca-certificates debian-archive-keyring e2fsprogs erofs-utils gcc git
    libvirt-daemon libvirt-daemon-driver-qemu libvirt-dev mmdebstrap netavark ovmf pkg-config
    python3-dev python3-venv qemu-system-x86 qemu-utils runc swtpm tini uidmap zstd $*"
PATH=$PATH:/usr/sbin:/sbin

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
    missing=
    for package in $PACKAGES; do
        status=$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) || true
        [ "$status" = installed ] || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    echo "Installing:$missing"
    as_root apt-get update -qq
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
}

# Builds, libvirt and QEMU never run as root: they run as the caller, or as `ale` for root.
prepare_account() {
    account=$(id -un)
    if [ "$(id -u)" = 0 ]; then
        account=ale
        id "$account" >/dev/null 2>&1 || useradd --system --user-group --no-create-home \
            --home-dir /nonexistent --shell /usr/sbin/nologin "$account"
    fi
    for kind in uid gid; do
        grep -qs "^$account:" "/etc/sub$kind" && continue
        as_root touch "/etc/sub$kind"
        first=$(awk -F: 'BEGIN {end = 100000} $2 + $3 > end {end = $2 + $3} END {print end}' "/etc/sub$kind")
        as_root usermod "--add-sub${kind}s" "$first-$((first + 65535))" "$account"
    done
    if [ "$(stat -c %G /dev/kvm 2>/dev/null)" = kvm ] && ! id -nG "$account" | grep -qw kvm; then
        as_root usermod --append --groups kvm "$account"
        [ "$account" = ale ] || echo "Added $account to the group kvm; log in again to use KVM."
    fi
}

# Ubuntu lets only programs with an AppArmor profile make user namespaces, which the sandbox needs.
allow_sandbox() {
    [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ] || return 0
    ! grep -qs /usr/bin/bwrap /etc/apparmor.d/*bwrap* || return 0
    echo "Adding an AppArmor profile that lets bubblewrap make user namespaces."
    as_root install -m 644 scripts/bwrap.apparmor /etc/apparmor.d/ale-bwrap
    as_root apparmor_parser --replace /etc/apparmor.d/ale-bwrap
}

install_venv() {
    wanted=$(pwd | cat - pyproject.toml requirements.lock | sha256sum)
    [ "$(cat .venv/installed 2>/dev/null)" != "$wanted" ] || return 0
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "python3 must be 3.11 or later, as on Debian 12 and Ubuntu 24.04." >&2
        exit 1
    fi
    echo "Installing Python packages into .venv"
    python3 -m venv --clear .venv
    .venv/bin/pip install --quiet --no-deps --requirement requirements.lock --editable .
    echo "$wanted" >.venv/installed
}

if ! command -v dpkg-query >/dev/null || [ "$(uname -m)" != x86_64 ]; then
    echo "The appliance installs on Debian and Ubuntu, on x86-64." >&2
    exit 1
fi
install_packages
prepare_account
allow_sandbox
install_venv
