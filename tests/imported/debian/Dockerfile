# An ordinary Debian server with cloud-init, and GRUB for both BIOS and UEFI.
FROM ale-base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends cloud-init dbus e2fsprogs grub-efi-amd64-bin \
        grub-pc-bin iproute2 linux-image-amd64 mtools netplan.io sudo systemd-resolved \
        systemd-sysv udev \
    && rm -rf /var/lib/apt/lists/* \
    && echo 'datasource_list: [NoCloud, None]' >/etc/cloud/cloud.cfg.d/90-seed-only.cfg \
    && echo 'LABEL=root / ext4 defaults 0 0' >/etc/fstab \
    && systemctl enable systemd-networkd \
    && systemctl mask apt-daily.timer apt-daily-upgrade.timer \
    && mkdir -p /etc/systemd/system/getty@tty1.service.d \
    && printf '[Service]\nExecStart=\nExecStart=-/sbin/agetty --autologin root %%I linux\n' \
        >/etc/systemd/system/getty@tty1.service.d/root.conf
COPY grub.cfg /tmp/
RUN modules="part_gpt ext2 search search_label linux boot" \
    && grub-mkimage -O i386-pc -p / -c /tmp/grub.cfg -o /boot/core.img biosdisk $modules \
    && grub-mkimage -O x86_64-efi -p / -c /tmp/grub.cfg -o /tmp/BOOTX64.EFI efi_gop $modules \
    && mformat -C -T 16384 -i /boot/esp.img \
    && mmd -i /boot/esp.img ::EFI ::EFI/BOOT \
    && mcopy -i /boot/esp.img /tmp/BOOTX64.EFI ::EFI/BOOT/
