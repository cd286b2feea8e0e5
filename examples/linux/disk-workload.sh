#!/bin/sh
# A fixed amount of work for ext4 and the disk: writes files, reads them back, and removes them.
set -eu

grep -q ' /mnt ext4 ' /proc/mounts || {
    echo 'no disk is mounted at /mnt; give QEMU a virtio disk that holds ext4' >&2
    exit 1
}

# Large files make long requests, and small ones make many.
write_files() {
    for name in 1 2 3 4; do
        cp /bin/busybox "large-$name"
    done
    for name in $(seq 200); do
        echo "$name" >"small-$name"
    done
}

# The readers run side by side, so that several requests wait at once.
read_files() {
    readers=
    for name in 1 2 3 4; do
        dd if="large-$name" of=/dev/null bs=64k 2>/dev/null &
        readers="$readers $!"
    done
    [ "$(cat small-* | sort -n)" = "$(seq 200)" ]
    for reader in $readers; do
        wait "$reader"
    done
}

cd /mnt
for _ in 1 2 3; do
    write_files
    sync
    echo 3 >/proc/sys/vm/drop_caches
    read_files
    rm large-* small-*
    sync
done
echo 'the files were read back'
