//! Why an expression of `--task-id` or `--task-name` was refused.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExpressionError {
    #[error("expected {expected}, but found {found}")]
    Syntax { expected: &'static str, found: String },

    #[error("it has more than {0} characters; make it shorter")]
    TooLong(usize),

    #[error("the kernel has no debug information; build it with -g, or `debug = true` in Cargo")]
    NoDwarf,

    #[error("the kernel has no variable `{0}`; name one that is global or static")]
    NoVariable(String),

    #[error("the kernel has no type `{0}`; write it as its source does, as in `(struct task *)`")]
    NoType(String),

    #[error("`{record}` has no field `{field}`; it has {}", fields.join(", "))]
    NoField { record: String, field: String, fields: Vec<String> },

    #[error("there is no register `${name}`; there are $cpu, ${}", known.join(", $"))]
    NoRegister { name: String, known: Vec<&'static str> },

    #[error("{operation} needs {needed}, but is given {given}")]
    WrongType { operation: String, needed: &'static str, given: String },

    #[error("`{0}` is a bit field; use another field")]
    BitField(String),
}
