#!/bin/sh
# Runs in the build context before the Dockerfile, so that no container registry is needed.
set -eu
mmdebstrap --mode=unshare --variant=minbase \
    --include=ca-certificates,curl,procps,psmisc,python3,python3-venv \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --customize-hook='rm -f "$1/etc/hostname" "$1/etc/resolv.conf"' \
    trixie - ${ALE_DEBIAN_MIRROR:+"$ALE_DEBIAN_MIRROR"} >rootfs.tar
