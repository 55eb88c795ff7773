# Follows mount.sh. A fresh file system of the final tree holds nothing that a Dockerfile deleted.
mkfs.erofs --quiet root.erofs "$root"
buildah inspect --type image "$image" >inspect.json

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
