//! What the files for several viewers have in common.

/// Whether other viewers know how to scale the unit. To them any other is a plain count.
pub fn is_measure(unit: &str) -> bool {
    ["nanoseconds", "bytes"].contains(&unit)
}

/// The name of a vCPU's track on a timeline.
pub fn lane_name(cpu: Option<u32>) -> String {
    cpu.map_or("unknown cpu".into(), |cpu| format!("cpu {cpu}"))
}
