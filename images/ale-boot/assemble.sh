#!/bin/bash
# Writes a kernel and an initramfs to /out: the small cloud kernel, and one that can drive a display.
set -euo pipefail
modules=(virtio_mmio virtio_blk virtio_console isofs erofs ext4 overlay tun tcp_diag udp_diag)
tree=/tmp/initramfs
mkdir -p /out "$tree"/{bin,dev,payload,proc,ssh,sys}

libraries() {
    ldd "$@" | grep -oP '\s\K/\S+' | sort -u
}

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
libraries "$python" "$tree$library"/lib-dynload/* |
    xargs cp --parents --dereference --target-directory "$tree"

# For `ale shell`. The task's side sees this folder at /dev/.ssh, and may have no C library.
for program in /usr/sbin/dropbear /usr/lib/openssh/sftp-server; do
    libraries "$program" | xargs cp --dereference --target-directory "$tree/ssh" "$program"
    copy=$tree/ssh/$(basename "$program")
    patchelf --force-rpath --set-rpath /dev/.ssh "$copy"
    patchelf --set-interpreter /dev/.ssh/ld-linux-x86-64.so.2 "$copy"
done

# For imported images, which run the same Python and SSH server on a kernel of their own.
tar --create --file /out/runtime.tar --directory "$tree" --exclude ./dev --exclude ./payload \
    --exclude ./proc --exclude ./sys --exclude ./bin .

cp /usr/bin/busybox "$tree/bin/"
install /recipe/init "$tree/init"

# pack PACKAGE SUFFIX MODULE...: unpacked, not installed, as its own initramfs tools are of no use.
pack() {
    cd "$(mktemp -d)"
    package=$(apt-cache depends "$1" | awk '/Depends: linux-image/ {print $2}')
    apt-get download "$package"
    dpkg-deb --extract ./*.deb .
    cp boot/vmlinuz-* "/out/vmlinuz$2"
    release=${package#linux-image-}
    ln -s usr/lib lib
    depmod --basedir . "$release"
    rm -rf "$tree/modules" && mkdir "$tree/modules"
    modprobe --dirname . --set-version "$release" --show-depends --all "${@:3}" |
        awk '$1 == "insmod" && !seen[$2]++ {print 100 + NR, $2}' |
        while read -r order module; do
            xz --decompress --stdout "$module" >"$tree/modules/$order-$(basename "$module" .xz)"
        done
    rm -rf ./*
    (cd "$tree" && find . | sort | cpio --quiet --create --format newc >"/out/initramfs$2")
}
pack linux-image-cloud-amd64 "" "${modules[@]}"
pack linux-image-amd64 -display "${modules[@]}" virtio_gpu virtio_input evdev
