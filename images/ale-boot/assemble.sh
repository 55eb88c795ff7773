#!/bin/bash
# Writes /out/vmlinuz and /out/initramfs.
set -euo pipefail
modules=(virtio_mmio virtio_blk virtio_console isofs erofs ext4 overlay)
tree=/tmp/initramfs
mkdir -p /out /tmp/kernel "$tree"/{bin,dev,modules,payload,proc,sys}

# Unpacked, not installed: its own initramfs tools are of no use here.
cd /tmp/kernel
package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}')
apt-get download "$package"
dpkg-deb --extract ./*.deb .
cp boot/vmlinuz-* /out/vmlinuz
release=${package#linux-image-}
ln -s usr/lib lib
depmod --basedir . "$release"
modprobe --dirname . --set-version "$release" --show-depends --all "${modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ {print 100 + NR, $2}' |
    while read -r order module; do
        xz --decompress --stdout "$module" >"$tree/modules/$order-$(basename "$module" .xz)"
    done

python=$(realpath /usr/bin/python3)
library=/usr/lib/$(basename "$python")
cp --parents --recursive --dereference "$python" "$library" "$tree"
ln -s "$python" "$tree/bin/python3"
(cd "$tree$library" && rm -rf asyncio config-* curses dbm email ensurepip html http idlelib \
    multiprocessing pydoc_data sqlite3 test unittest venv wsgiref xml xmlrpc _pyrepl)
find "$tree$library/lib-dynload" -type f ! -name '_ctypes.*' ! -name '_json.*' \
    ! -name 'resource.*' -delete
python3 -OO -m compileall -q -b -s "$tree" "$tree$library"
find "$tree$library" \( -name '*.py' -o -name __pycache__ \) -prune -exec rm -r {} +
ldd "$python" "$tree$library"/lib-dynload/* | grep -oP '\s\K/\S+' | sort -u |
    xargs cp --parents --dereference --target-directory "$tree"

cp /usr/bin/busybox "$tree/bin/"
install /recipe/init "$tree/init"
cd "$tree"
find . | sort | cpio --quiet --create --format newc >/out/initramfs
