//! Small functions that the page and the exports for other viewers share.

/// Whether other viewers know how to scale the unit. They treat any other unit as a plain count.
pub fn is_measure(unit: &str) -> bool {
    ["nanoseconds", "bytes"].contains(&unit)
}

/// The name of a vCPU's track on a timeline.
pub fn cpu_name(cpu: Option<u32>) -> String {
    cpu.map_or("unknown cpu".into(), |cpu| format!("cpu {cpu}"))
}
