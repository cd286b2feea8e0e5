//! Hot functions whose names are hard to write down. Tests patch the placeholders' symbols.

#![no_std]

use core::arch::asm;

macro_rules! spin {
    ($rounds:expr) => {
        let mut rounds: usize = $rounds;
        while rounds > 0 {
            rounds -= 1;
            // SAFETY: the assembly is empty.
            unsafe { asm!("/* {} */", inout(reg) rounds, options(nostack)) };
        }
    };
}

trait Hot {
    fn burn(&self);
}

impl Hot for [u8; 2] {
    #[inline(never)]
    fn burn(&self) {
        spin!(200_000);
    }
}

struct Queue<T>(T);

impl<T> Queue<T> {
    #[inline(never)]
    fn drain(&self) {
        spin!(200_001);
    }
}

#[inline(always)]
fn inlined() {
    spin!(200_002);
}

#[inline(never)]
fn größe<T>(_: T) {
    inlined();
}

macro_rules! placeholders {
    ($($symbol:literal => $rounds:literal),*) => {
        $({
            #[unsafe(export_name = $symbol)]
            #[inline(never)]
            fn placeholder() {
                spin!($rounds);
            }
            placeholder();
        })*
    };
}

#[unsafe(no_mangle)]
extern "C" fn guest_main() {
    [1, 2].burn();
    Queue(0_u32).drain();
    größe(0_u8);
    placeholders!(
        "placeholder_0_with_room_for_any_name" => 200_010,
        "placeholder_1_with_room_for_any_name" => 200_011,
        "placeholder_2_with_room_for_any_name" => 200_012,
        "placeholder_3_with_room_for_any_name" => 200_013,
        "placeholder_4_with_room_for_any_name" => 200_014,
        "_ZN2fs5Inode4readEPci" => 200_015
    );
    spin!(1);
}
