//! `--deterministic` with typed commands, disks and several vCPUs.
