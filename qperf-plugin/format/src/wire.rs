//! Encodes values as bytes: the plan, code maps, [link](crate::link) messages and simple records.
//! It stands in for serde, because the plugin is compiled without any other crate.
//!
//! Recordings are stored, so the encoding of everything here but enums and paths must never change.
//! The rest passes only between a harness and its own plugin, and needs no version.

use std::ffi::OsStr;
use std::ops::{Range, RangeInclusive};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub use crate::bytes::{Decoder, Encoder, Malformed};

pub trait Wire: Sized {
    fn put(&self, out: &mut Encoder);
    fn get(input: &mut Decoder) -> Result<Self, Malformed>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        self.put(&mut out);
        out.0
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Malformed> {
        Self::get(&mut Decoder(bytes))
    }
}

/// Implements [`Wire`] for a struct, given all its fields in the order in which they are encoded.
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
wire_with!((): |_, _| {}, |_| Ok(()));
wire_with!(i32: |&number, out| out.signed(number), |input| input.signed());
wire_with!(bool: |&flag, out| out.unsigned(flag), |input| input.flag());
wire_with!(String: |text, out| out.bytes(text), |input| input.text());
wire_with!(
    PathBuf: |path, out| out.bytes(path.as_os_str().as_bytes()),
    |input| Ok(OsStr::from_bytes(input.bytes()?).into())
);

type Offsets = Range<u64>;
wire_struct!(Offsets { start, end });

wire_with!(
    RangeInclusive<u64>: |range, out| (*range.start()..*range.end()).put(out),
    |input| Offsets::get(input).map(|range| range.start..=range.end)
);

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Encoder) {
        self.0.put(out);
        self.1.put(out);
    }

    fn get(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok((A::get(input)?, B::get(input)?))
    }
}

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
        input.flag()?.then(|| T::get(input)).transpose()
    }
}
