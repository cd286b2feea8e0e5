//! Where the plugin finds one of a function's arguments at the function's first instruction.

use crate::bytes::{Decoder, Encoder, Malformed};
use crate::rule::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// The argument with this index in the architecture's C calling convention.
    Usual(u8),
    In(Register),
}

impl Argument {
    pub(crate) fn encode(argument: Option<Self>, out: &mut Encoder) {
        out.list(argument.as_slice(), |out, &argument| {
            let (Self::Usual(number) | Self::In(number)) = argument;
            out.unsigned(number);
            out.unsigned(matches!(argument, Self::In(_)));
        });
    }

    pub(crate) fn decode(input: &mut Decoder) -> Result<Option<Self>, Malformed> {
        let arguments = input.list(|input| {
            let number = input.unsigned()?;
            input.one_of(&[Self::Usual(number), Self::In(number)])
        });
        Ok(arguments?.pop())
    }
}
