//! Encodes what the harness and its own plugin send each other: the plan, and the messages of the
//! [link](crate::link).
//!
//! Both ends come from one build, so this encoding has no version and is never used for stored data.
//! It stands in for serde, because the plugin is compiled without any other crate.

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

pub use crate::bytes::{Decoder, Encoder, Malformed};

pub trait Wire: Sized {
    fn put(&self, out: &mut Encoder);
    fn get(input: &mut Decoder) -> Result<Self, Malformed>;
}

/// Implements [`Wire`] for a struct, given all its fields.
macro_rules! wire_struct {
    ($name:ident { $($field:ident),* }) => {
        impl crate::wire::Wire for $name {
            fn put(&self, out: &mut crate::wire::Encoder) {
                $(crate::wire::Wire::put(&self.$field, out);)*
            }

            fn get(input: &mut crate::wire::Decoder) -> Result<Self, crate::Malformed> {
                Ok(Self { $($field: crate::wire::Wire::get(input)?),* })
            }
        }
    };
}

/// Implements [`Wire`] for an enum, given a pattern for each variant. A variant is sent by name.
macro_rules! wire_enum {
    ($name:ident { $($variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* }) => {
        impl crate::wire::Wire for $name {
            fn put(&self, out: &mut crate::wire::Encoder) {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        out.bytes(stringify!($variant));
                        $($(crate::wire::Wire::put($item, out);)*)?
                        $($(crate::wire::Wire::put($field, out);)*)?
                    }
                )*}
            }

            fn get(input: &mut crate::wire::Decoder) -> Result<Self, crate::Malformed> {
                let variant = input.bytes()?;
                $(if variant == stringify!($variant).as_bytes() {
                    $($(let $item = crate::wire::Wire::get(input)?;)*)?
                    $($(let $field = crate::wire::Wire::get(input)?;)*)?
                    return Ok(Self::$variant $(($($item),*))? $({ $($field),* })?);
                })*
                Err(crate::Malformed)
            }
        }
    };
}

/// Implements [`Wire`] for some types, given a function that writes one and a function that reads one.
macro_rules! wire_with {
    ($($name:ty),*: $put:expr, $get:expr) => {$(
        impl crate::wire::Wire for $name {
            fn put(&self, out: &mut crate::wire::Encoder) {
                let put: fn(&Self, &mut crate::wire::Encoder) = $put;
                put(self, out);
            }

            fn get(input: &mut crate::wire::Decoder) -> Result<Self, crate::Malformed> {
                let get: fn(&mut crate::wire::Decoder) -> Result<Self, crate::Malformed> = $get;
                get(input)
            }
        }
    )*};
}

pub(crate) use {wire_enum, wire_struct, wire_with};

wire_with!(u8, u32, u64: |&number, out| out.unsigned(number), |input| input.unsigned());
wire_with!(bool: |&flag, out| out.unsigned(flag), |input| input.flag());
wire_with!(String: |text, out| out.bytes(text), |input| input.text());
wire_with!(PathBuf: |path, out| out.path(path), |input| input.path());

type Offsets = Range<u64>;
wire_struct!(Offsets { start, end });

wire_with!(
    RangeInclusive<u64>: |range, out| (*range.start()..*range.end()).put(out),
    |input| Offsets::get(input).map(|range| range.start..=range.end)
);

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Encoder) {
        out.list(self, |out, item| item.put(out));
    }

    fn get(input: &mut Decoder) -> Result<Self, Malformed> {
        input.list(T::get)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Encoder) {
        out.list(self.as_slice(), |out, item| item.put(out));
    }

    fn get(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(input.list(T::get)?.pop())
    }
}
