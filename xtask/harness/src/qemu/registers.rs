//! Parses the registers that QEMU's monitor prints for `info registers -a`.

use std::collections::BTreeSet;

use regex::regex;

/// Each vCPU's registers. Names are in lower case, `X01` becomes `x1`, and RISC-V's `x1/ra` becomes `ra`.
pub fn named_registers(listing: &str) -> Vec<Vec<(String, u64)>> {
    let register = regex!(r"\b(?:x[0-9]+/)?([A-Za-z]+)(?:0?([0-9]+))? ?[= ] *([0-9a-f]{4,16})\b");
    let of_vcpu = |section| {
        let pairs = register.captures_iter(section).filter_map(|found| {
            let name = found[1].to_lowercase() + found.get(2).map_or("", |number| number.as_str());
            Some((name, u64::from_str_radix(&found[3], 16).ok()?))
        });
        pairs.collect()
    };
    listing.split("CPU#").skip(1).map(of_vcpu).collect()
}

/// The one vCPU that shows all these values, since QEMU does not always tell the plugin which vCPU runs.
/// Each architecture lays the listing out in its own way, but all give each vCPU a heading and print values in hexadecimal.
pub fn vcpu_with(listing: &str, values: &[u64]) -> Option<u32> {
    let mut found = listing.split("CPU#").skip(1).filter_map(|section| {
        let mut words = section.split(|c: char| !c.is_ascii_alphanumeric());
        let number = words.next()?.parse().ok()?;
        let shown: BTreeSet<_> = words.filter_map(|it| u64::from_str_radix(it, 16).ok()).collect();
        values.iter().all(|value| *value == 0 || shown.contains(value)).then_some(number)
    });
    found.next().filter(|_| found.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_architectures_registers_get_plain_names() {
        let listing = "CPU#0\r\n pc       0000000000001000\r\n x8/s0    0000000000000002 x10/a0   0000000000000003\r\n\
            CPU#1\r\n X00=0000000000000004 X10=0000000000000005 R8 =0000000000000006\r\nCS =0010 ";
        let named = named_registers(listing);
        let shown = named
            .iter()
            .map(|it| it.iter().map(|(name, value)| format!("{name}={value} ")).collect());
        assert_eq!(
            shown.collect::<Vec<String>>(),
            ["pc=4096 s0=2 a0=3 ", "x0=4 x10=5 r8=6 cs=16 "]
        );
    }

    #[test]
    fn a_vcpu_is_named_only_if_no_other_has_the_same_values() {
        let listing = "\r\nCPU#0\r\n X00=0000000000000007 SP=0000000040001000\r\n\
            \r\nCPU#1\r\n X00=0000000000000007 SP=0000000040002000\r\n";
        assert_eq!(vcpu_with(listing, &[7, 0, 0x4000_2000]), Some(1));
        assert_eq!(vcpu_with(listing, &[7, 0]), None);
        assert_eq!(vcpu_with(listing, &[8]), None);
    }
}
