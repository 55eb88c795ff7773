# An ordinary cloud image, and the usual way to get a machine: systemd, cloud-init and SSH.
FROM ale-base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends cloud-init dbus e2fsprogs iproute2 \
        linux-image-cloud-amd64 netplan.io openssh-server systemd-sysv udev \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && echo 'datasource_list: [NoCloud]' >/etc/cloud/cloud.cfg.d/90-seed-only.cfg \
    && echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab \
    && systemctl enable systemd-networkd
