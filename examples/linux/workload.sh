#!/bin/sh
# A fixed amount of work for four parts of the kernel: pipes, files, processes and random numbers.
set -eu

repeat() {
    remaining=$1
    shift
    while [ "$remaining" -gt 0 ]; do
        "$@"
        remaining=$((remaining - 1))
    done
}

stream_through_pipe() {
    dd if=/dev/zero bs=4k count=6000 2>/dev/null | dd of=/dev/null bs=4k 2>/dev/null
}

churn_files() {
    mkdir /tmp/original
    dd if=/dev/zero of=/tmp/original/large bs=64k count=64 2>/dev/null
    for name in $(seq 100); do
        echo "$name" >"/tmp/original/$name"
    done
    cp -r /tmp/original /tmp/copy
    rm -r /tmp/original /tmp/copy
}

read_random_bytes() {
    dd if=/dev/urandom of=/dev/null bs=64k count=30 2>/dev/null
}

stream_through_pipe
repeat 3 churn_files
# By its path, so that the shell has to fork and exec.
repeat 50 /bin/busybox true
read_random_bytes
