//! Finds a vCPU's number from its registers, since QEMU does not always tell the plugin which vCPU runs.

use std::collections::BTreeSet;

/// The one vCPU that shows all these values in `info registers -a`. Each architecture lays the listing out
/// in its own way, but all give each vCPU a heading and print values in hexadecimal.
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
    fn a_vcpu_is_named_only_if_no_other_has_the_same_values() {
        let listing = "\r\nCPU#0\r\n X00=0000000000000007 SP=0000000040001000\r\n\
            \r\nCPU#1\r\n X00=0000000000000007 SP=0000000040002000\r\n";
        assert_eq!(vcpu_with(listing, &[7, 0, 0x4000_2000]), Some(1));
        assert_eq!(vcpu_with(listing, &[7, 0]), None);
        assert_eq!(vcpu_with(listing, &[8]), None);
    }
}
