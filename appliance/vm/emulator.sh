#!/bin/sh
# libvirt starts this as its emulator. A machine's QEMU runs in namespaces of its own, where the
# only files are the system's programs and those that the controller listed for that machine.
if [ -z "${ALE_SANDBOX-}" ]; then
    exec qemu-system-x86_64 "$@" # libvirt asking what QEMU can do; there is no guest
fi
# libvirt also gives each QEMU a key file, at a path that only its arguments tell.
arguments="$*"
key=${arguments%%/master-key.aes*}
key=${key##*[\"=]}/master-key.aes
exec bwrap --ro-bind "$key" "$key" --args 9 qemu-system-x86_64 "$@" 8<"$ALE_RAM" 9<"$ALE_SANDBOX"
