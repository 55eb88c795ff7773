"""Imported images: a lab's own bootable disks, and the layers that are added to them."""
