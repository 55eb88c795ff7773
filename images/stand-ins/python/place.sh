#!/bin/sh
# place.sh VERSION: write to /out a Python whose prefix is /usr/local, as in Python's own image.
# Its libraries stay in /opt/python/lib, where no other program looks.
set -eu
python=python$1
local=/out/usr/local
mkdir -p "$local/bin" "$local/lib" "$local/include" /out/opt/python/ssl
cd /opt/python
mv "bin/$python" "$local/bin"
mv "lib/$python" "$local/lib"
mv "include/$python" "$local/include"
rm -f lib/*.a
mv lib /out/opt/python
ln -s /etc/ssl/certs/ca-certificates.crt /out/opt/python/ssl/cert.pem
ln -s /usr/local/include /usr/local/bin /out/opt/python
ln -s "/usr/local/lib/$python" /out/opt/python/lib
for program in "$local/bin/$python" "$local/lib/$python"/lib-dynload/*.so; do
    patchelf --force-rpath --set-rpath /opt/python/lib "$program"
done
for suffix in '' 3 "$1"; do
    [ "$suffix" = "$1" ] || ln -s "$python" "$local/bin/python$suffix"
    sed "1s|.*|#!/usr/local/bin/$python|" bin/pip >"$local/bin/pip$suffix"
    chmod 755 "$local/bin/pip$suffix"
done
