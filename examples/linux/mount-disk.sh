#!/bin/sh
# Loads the drivers, and mounts the virtio disk at /mnt if the machine has one.
set -eu

# The names sort so that each module follows those that it needs.
for module in /modules/*.ko; do
    insmod "$module"
done

if [ -b /dev/vda ]; then
    mount -t ext4 /dev/vda /mnt
fi
