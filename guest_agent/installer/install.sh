#!/bin/sh
# Install the guest agent on Linux. cloud-init runs this; by hand, run it as root from the disc.
set -eu
disc=$(dirname "$0")
home=/opt/ale-agent

rm -rf "$home"
mkdir -p "$home"
tar --extract --no-same-owner --file "$disc/runtime.tar" --directory "$home"
install -m 644 "$disc/loader.py" "$home"
id user >/dev/null 2>&1 || useradd --create-home --shell /bin/bash user

# Its Python brings its own C library, so the image needs none of a certain age.
cat >/etc/systemd/system/ale-agent.service <<END
[Unit]
Description=ale-appliance guest agent

[Service]
ExecStart=$home/lib64/ld-linux-x86-64.so.2 --library-path $home/lib/x86_64-linux-gnu \\
    $(echo "$home"/usr/bin/python3.*) -X utf8 -I -B -S $home/loader.py
OOMScoreAdjust=-900

[Install]
WantedBy=multi-user.target
END

# No later boot has a seed for it to find.
[ ! -d /etc/cloud ] || touch /etc/cloud/cloud-init.disabled
systemctl daemon-reload
systemctl enable ale-agent.service
systemctl restart --no-block ale-agent.service
echo "The guest agent is installed. This machine is about to shut down."
