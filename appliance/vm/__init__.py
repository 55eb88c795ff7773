"""Machines: QEMU through libvirt, forked from templates and driven over one channel."""
