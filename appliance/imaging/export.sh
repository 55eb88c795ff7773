#!/bin/sh
# Inside `buildah unshare`: write image $1 to the disk $2, and its configuration beside it.
set -eu
container=$(buildah from --quiet --pull-never "$1")
trap 'buildah rm "$container" >/dev/null' EXIT
trap 'exit 1' TERM
buildah inspect --type image "$1" >inspect.json
# A fresh file system of the final tree: nothing that the Dockerfile deleted is in it.
mkfs.erofs --quiet "$2" "$(buildah mount "$container")"

find_site='import sys, sysconfig
assert sys.version_info >= (3, 12)
print(sys.executable, sysconfig.get_path("purelib"), sep="\n")'
for python in python3 python3.12; do
    if buildah run --network host --user 0 "$container" -- "$python" -I -c "$find_site" \
        >python.txt 2>/dev/null; then
        exit 0
    fi
done
: >python.txt
