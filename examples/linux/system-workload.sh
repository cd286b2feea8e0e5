#!/bin/sh
# Work in modules and in dynamically linked programs: loads the drivers, runs a program on the disk,
# and unloads the file system again.
set -eu

# The names sort so that each module follows those that it needs.
for module in /modules/*.ko; do
    insmod "$module"
done
mount -t vfat /dev/vda /mnt
/bin/worker
umount /mnt
rmmod vfat fat
echo 'the worker has finished'
