#!/bin/sh
# bootstrap.sh SUITE: as little of Debian as its own image has.
set -eu
mmdebstrap --mode=unshare --variant=minbase \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/man/*/*' \
    --dpkgopt='force-unsafe-io' \
    --customize-hook='rm -f "$1/etc/hostname" "$1/etc/resolv.conf"' \
    "$1" - ${ALE_DEBIAN_MIRROR:+"$ALE_DEBIAN_MIRROR"} >rootfs.tar
