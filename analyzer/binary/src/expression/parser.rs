//! Parses the expressions of `--task-id` and `--task-name`, whose grammar is a subset of C's.

use qperf_format::tasks::Operator;

use super::error::ExpressionError;

/// The longest expression, in bytes. This also bounds how deep the parser recurses.
const MAX_LENGTH: usize = 300;
/// The binary operators, from the lowest precedence to the highest.
const OPERATORS: [&[(&str, Operator)]; 5] = [
    &[("|", Operator::Or)],
    &[("&", Operator::And)],
    &[("<<", Operator::ShiftLeft), (">>", Operator::ShiftRight)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply)],
];

#[derive(Debug, PartialEq, Eq)]
pub enum Expr<'a> {
    Number(u64),
    Variable(&'a str),
    /// A register's name, without its `$`.
    Register(&'a str),
    ThisCpu(Box<Self>),
    /// A cast to a pointer: the type's name, how many stars follow the name, and the operand.
    Cast(&'a str, usize, Box<Self>),
    Field(Box<Self>, &'a str),
    Index(Box<Self>, Box<Self>),
    Dereference(Box<Self>),
    AddressOf(Box<Self>),
    Binary(Operator, Box<Self>, Box<Self>),
}

type Parsed<'a> = Result<Expr<'a>, ExpressionError>;

pub fn parse(text: &str) -> Parsed<'_> {
    if text.len() > MAX_LENGTH {
        return Err(ExpressionError::TooLong(MAX_LENGTH));
    }
    let mut parser = Parser(text.trim());
    let expr = parser.binary(0)?;
    if parser.0.is_empty() { Ok(expr) } else { Err(parser.expected("an operator or the end")) }
}

/// A recursive-descent parser, which holds the text that is left.
#[derive(Clone, Copy)]
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn binary(&mut self, level: usize) -> Parsed<'a> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(sign, _)| self.take(sign)) {
            left = Expr::Binary(operator, left.into(), self.binary(level + 1)?.into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<'a> {
        Ok(if self.take("*") {
            Expr::Dereference(self.unary()?.into())
        } else if self.take("&") {
            Expr::AddressOf(self.unary()?.into())
        } else if self.take("~") {
            Expr::Binary(Operator::Subtract, Expr::Number(u64::MAX).into(), self.unary()?.into())
        } else if let Some((name, stars)) = self.cast() {
            Expr::Cast(name, stars, self.unary()?.into())
        } else {
            self.postfix()?
        })
    }

    /// Parses a cast to a pointer. Other casts are not needed, and would look like `(variable)`.
    fn cast(&mut self) -> Option<(&'a str, usize)> {
        let mut ahead = *self;
        if !ahead.take("(") {
            return None;
        }
        let first = ahead.word()?;
        let name = if matches!(first, "struct" | "union") { ahead.word()? } else { first };
        let stars = std::iter::from_fn(|| ahead.take("*").then_some(())).count();
        (stars > 0 && ahead.take(")")).then(|| {
            *self = ahead;
            (name, stars)
        })
    }

    fn postfix(&mut self) -> Parsed<'a> {
        let mut expr = self.primary()?;
        loop {
            let is_arrow = self.take("->");
            expr = if is_arrow || self.take(".") {
                let record = if is_arrow { Expr::Dereference(expr.into()) } else { expr };
                let name = self.word().ok_or_else(|| self.expected("a field's name"))?;
                Expr::Field(record.into(), name)
            } else if self.take("[") {
                Expr::Index(expr.into(), self.closed_by("]", "`]`")?.into())
            } else {
                return Ok(expr);
            };
        }
    }

    fn primary(&mut self) -> Parsed<'a> {
        if self.take("(") {
            return self.closed_by(")", "`)`");
        }
        let (start, is_register) = (*self, self.take("$"));
        Ok(match self.word().ok_or_else(|| self.expected("a name or a number"))? {
            name if is_register => Expr::Register(name),
            "this_cpu" if self.take("(") => Expr::ThisCpu(self.closed_by(")", "`)`")?.into()),
            digits if digits.starts_with(|it: char| it.is_ascii_digit()) => {
                let hexadecimal = digits.strip_prefix("0x");
                let number = hexadecimal.map_or(digits.parse(), |it| u64::from_str_radix(it, 16));
                Expr::Number(number.map_err(|_| start.expected("a number"))?)
            }
            name => Expr::Variable(name),
        })
    }

    fn closed_by(&mut self, sign: &str, description: &'static str) -> Parsed<'a> {
        let inner = self.binary(0)?;
        if self.take(sign) { Ok(inner) } else { Err(self.expected(description)) }
    }

    /// Consumes `sign` if the text starts with it, and says whether it did.
    fn take(&mut self, sign: &str) -> bool {
        self.0.strip_prefix(sign).map(|rest| self.0 = rest.trim_start()).is_some()
    }

    fn word(&mut self) -> Option<&'a str> {
        let rest = self.0.trim_start_matches(|it: char| it.is_alphanumeric() || "_:".contains(it));
        let word = &self.0[..self.0.len() - rest.len()];
        self.0 = rest.trim_start();
        (!word.is_empty()).then_some(word)
    }

    fn expected(&self, expected: &'static str) -> ExpressionError {
        let found = if self.0.is_empty() { "the end".into() } else { format!("`{}`", self.0) };
        ExpressionError::Syntax { expected, found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_bind_as_in_c() {
        for (bare, bracketed) in [
            ("a + b * c << 2 & d | e", "(((a + (b * c)) << 2) & d) | e"),
            ("*a->b[1].c", "*((((*a).b)[1]).c)"),
            ("(struct t *)$sp & ~0xfff", "((t *)($sp)) & (~4095)"),
            ("a-b->c", "a - (b->c)"),
            ("(a) * b", "a * b"),
        ] {
            assert_eq!(parse(bare).unwrap(), parse(bracketed).unwrap());
        }
    }

    #[test]
    fn a_mistake_is_shown_where_it_is() {
        let error = |text| parse(text).unwrap_err().to_string();
        assert_eq!(error("cpus[0.proc"), "expected `]`, but found the end");
        assert_eq!(error("a b"), "expected an operator or the end, but found `b`");
        assert_eq!(error("a->"), "expected a field's name, but found the end");
        assert_eq!(parse(&"(".repeat(9999)), Err(ExpressionError::TooLong(MAX_LENGTH)));
    }
}
