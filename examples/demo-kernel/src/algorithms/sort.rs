//! A stable merge sort. It recurses, which gives the flame graph a tower.

use alloc::vec::Vec;

const SHORT_RUN: usize = 24;

pub fn sort_by_key<T: Copy, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    merge_sort(items, &mut Vec::with_capacity(items.len() / 2), &key);
}

#[inline(never)]
fn merge_sort<T: Copy, K: Ord>(items: &mut [T], scratch: &mut Vec<T>, key: &impl Fn(&T) -> K) {
    if items.len() <= SHORT_RUN {
        return insertion_sort(items, key);
    }
    let middle = items.len() / 2;
    merge_sort(&mut items[..middle], scratch, key);
    merge_sort(&mut items[middle..], scratch, key);
    merge(items, middle, scratch, key);
}

fn insertion_sort<T, K: Ord>(items: &mut [T], key: &impl Fn(&T) -> K) {
    for mut position in 1..items.len() {
        while position > 0 && key(&items[position]) < key(&items[position - 1]) {
            items.swap(position, position - 1);
            position -= 1;
        }
    }
}

#[inline(never)]
fn merge<T: Copy, K: Ord>(
    items: &mut [T],
    middle: usize,
    left: &mut Vec<T>,
    key: &impl Fn(&T) -> K,
) {
    left.clear();
    left.extend_from_slice(&items[..middle]);
    let (mut out, mut right) = (0, middle);
    for item in left {
        while right < items.len() && key(&items[right]) < key(item) {
            items[out] = items[right];
            out += 1;
            right += 1;
        }
        items[out] = *item;
        out += 1;
    }
}
