//! Operators by their precedence, and the forms that start with a keyword.
//!
//! A word is a keyword only where a name could not stand, so that columns such as `time` and `order` need no quotes.

use arrow_schema::DataType;

use super::cursor::Cursor;
use super::types::data_type;
use crate::expr::functions::{self, built_in};
use crate::expr::kind::Kind;
use crate::expr::lexer::{Token, tokens};
use crate::expr::mistake::{Checked, Span};
use crate::expr::syntax::{DEEPEST, Form, Syntax, too_deep};
use crate::expr::time::calendar::{UNITS, named};

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Whole,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Range,
    Other,
    Sum,
    Product,
    Power,
    Zone,
    Sign,
    Postfix,
}

/// What may follow a value. Each stands before any shorter one that it starts with.
const OPERATORS: [(&str, Precedence); 38] = {
    use Precedence::*;
    [
        ("or", Or),
        ("and", And),
        ("is not", Is),
        ("is", Is),
        ("isnull", Is),
        ("notnull", Is),
        ("=", Comparison),
        ("==", Comparison),
        ("<>", Comparison),
        ("!=", Comparison),
        ("<", Comparison),
        ("<=", Comparison),
        (">", Comparison),
        (">=", Comparison),
        ("between", Range),
        ("not between", Range),
        ("in", Range),
        ("not in", Range),
        ("like", Range),
        ("not like", Range),
        ("ilike", Range),
        ("not ilike", Range),
        ("||", Other),
        ("->>", Other),
        ("->", Other),
        ("+", Sum),
        ("-", Sum),
        ("*", Product),
        ("/", Product),
        ("//", Product),
        ("%", Product),
        ("^", Power),
        ("**", Power),
        ("at time zone", Zone),
        ("::", Postfix),
        ("[", Postfix),
        (".", Postfix),
        ("over (", Postfix),
    ]
};

pub(crate) fn parse(text: &str) -> Checked<Syntax> {
    let mut parser = Parser { cursor: Cursor::new(tokens(text)?), depth: 0 };
    let whole = parser.whole()?;
    if *parser.cursor.peek(0) == Token::End { Ok(whole) } else { Err(parser.cursor.expected("an operator or the end")) }
}

struct Parser {
    cursor: Cursor,
    /// How many operands are open.
    depth: usize,
}

impl Parser {
    fn whole(&mut self) -> Checked<Syntax> {
        self.operand(Precedence::Whole)
    }

    /// A value with all the operators after it that bind tighter than `outer`.
    fn operand(&mut self, outer: Precedence) -> Checked<Syntax> {
        if self.depth >= DEEPEST {
            return Err(too_deep(self.cursor.span()));
        }
        self.depth += 1;
        let mut value = self.value()?;
        let mut last = Precedence::Whole;
        while let Some((operator, precedence)) = self.operator().filter(|&(_, precedence)| precedence > outer) {
            if (last, precedence) == (Precedence::Comparison, Precedence::Comparison) {
                return Err(self.cursor.span().mistake("comparisons cannot be chained", "join them with `and`"));
            }
            value = self.operation(value, operator, precedence)?;
            last = precedence;
        }
        self.depth -= 1;
        Ok(value)
    }

    fn operator(&self) -> Option<(&'static str, Precedence)> {
        OPERATORS.into_iter().find(|(phrase, _)| self.cursor.is_at(phrase))
    }

    /// A call of an operator or a form, which reaches from `start` to here.
    fn call(&self, name: &str, args: Vec<Syntax>, start: Span) -> Checked<Syntax> {
        Syntax::new(Form::Call(built_in(name)), args, self.cursor.since(start))
    }

    fn operation(&mut self, left: Syntax, operator: &str, precedence: Precedence) -> Checked<Syntax> {
        let start = left.span;
        let at = self.cursor.span();
        self.cursor.skip(operator);
        let operation = match operator.strip_prefix("not ").unwrap_or(operator) {
            "and" | "or" | "||" => self.chain(left, operator, precedence),
            "is" | "is not" => self.is(left),
            "isnull" | "notnull" => self.call("is null", vec![left], start),
            name @ ("between" | "like" | "ilike") => self.bounded(left, name),
            "in" => self.among(left),
            "::" | "[" | "." => self.postfix(left, operator),
            "->" => Err(at.mistake("`->` is not supported", "use `->>` or `json_extract_string`")),
            "over (" => Err(at.mistake("a window is no function of the row", "use `join_groupby` for statistics")),
            _ => self.binary(left, operator, precedence),
        }?;
        let is_negated = operator.starts_with("not") || operator == "is not";
        if is_negated { self.call("not", vec![operation], start) } else { Ok(operation) }
    }

    fn binary(&mut self, left: Syntax, operator: &str, precedence: Precedence) -> Checked<Syntax> {
        let start = left.span;
        let right = self.operand(precedence)?;
        match operator {
            "at time zone" => self.call("timezone", vec![right, left], start),
            _ => self.call(operator, vec![left, right], start),
        }
    }

    /// One call for `a or b or c`, so that a long chain is not deep.
    fn chain(&mut self, first: Syntax, operator: &str, precedence: Precedence) -> Checked<Syntax> {
        let start = first.span;
        let mut args = vec![first];
        while args.len() == 1 || self.cursor.skip(operator) {
            args.push(self.operand(precedence)?);
        }
        self.call(operator, args, start)
    }

    fn is(&mut self, left: Syntax) -> Checked<Syntax> {
        let start = left.span;
        if self.cursor.skip("distinct from") {
            return self.binary(left, "is distinct from", Precedence::Is);
        }
        match ["null", "true", "false"].into_iter().find(|word| self.cursor.skip(word)) {
            Some(word) => self.call(&format!("is {word}"), vec![left], start),
            None => Err(self.cursor.expected("`null`, `true`, `false` or `distinct from`")),
        }
    }

    /// `between a and b`, or `like a escape b`.
    fn bounded(&mut self, left: Syntax, name: &str) -> Checked<Syntax> {
        let start = left.span;
        let mut args = vec![left, self.operand(Precedence::Range)?];
        if name == "between" {
            self.cursor.expect("and")?;
        }
        if name == "between" || self.cursor.skip("escape") {
            args.push(self.operand(Precedence::Range)?);
        }
        self.call(name, args, start)
    }

    fn among(&mut self, left: Syntax) -> Checked<Syntax> {
        let start = left.span;
        if !self.cursor.skip("(") {
            let list = self.operand(Precedence::Range)?;
            return self.call("contains", vec![list, left], start);
        }
        let args = self.list(vec![left], ")")?;
        self.call("in", args, start)
    }

    fn postfix(&mut self, left: Syntax, operator: &str) -> Checked<Syntax> {
        let start = left.span;
        let at = self.cursor.span();
        if operator == "::" {
            let target = self.data_type()?;
            return self.call("cast", vec![left, target], start);
        }
        if operator == "[" {
            let key = self.whole()?;
            self.cursor.expect("]")?;
            return self.call("[]", vec![left, key], start);
        }
        let (Token::Word(name) | Token::Quoted(name)) = self.cursor.peek(0).clone() else {
            return Err(self.cursor.expected("the name of a field"));
        };
        self.cursor.take();
        if self.cursor.skip("(") {
            let function = functions::named(&name, at)?;
            let args = self.list(vec![left], ")")?;
            return Syntax::new(Form::Call(function), args, self.cursor.since(start));
        }
        Syntax::new(Form::Field(name), vec![left], self.cursor.since(start))
    }

    /// `items` and the values up to the closing bracket.
    fn list(&mut self, mut items: Vec<Syntax>, closing: &str) -> Checked<Vec<Syntax>> {
        while !self.cursor.skip(closing) {
            items.push(self.whole()?);
            if !self.cursor.skip(",") && !self.cursor.is_at(closing) {
                return Err(self.cursor.expected(&format!("`,` or `{closing}`")));
            }
        }
        Ok(items)
    }

    fn data_type(&mut self) -> Checked<Syntax> {
        let start = self.cursor.span();
        let data_type = data_type(&mut self.cursor)?;
        Ok(Syntax::leaf(Form::Type(data_type), self.cursor.since(start)))
    }

    fn value(&mut self) -> Checked<Syntax> {
        match self.cursor.peek(0) {
            Token::Word(_) => self.word(),
            Token::Symbol("-" | "+") => self.signed(),
            Token::Symbol("(" | "[") => self.bracketed(),
            _ => self.literal(),
        }
    }

    fn literal(&mut self) -> Checked<Syntax> {
        let span = self.cursor.span();
        let form = match self.cursor.peek(0).clone() {
            Token::Int(digits) => whole_number(digits.into(), span)?,
            Token::Float(real) => Form::Float(real),
            Token::Text(text) => Form::Text(text),
            Token::Quoted(name) => Form::Column { name, is_quoted: true },
            _ => return Err(self.cursor.expected("a value")),
        };
        self.cursor.take();
        Ok(Syntax::leaf(form, span))
    }

    fn signed(&mut self) -> Checked<Syntax> {
        let start = self.cursor.span();
        let sign = if self.cursor.take() == Token::Symbol("-") { "-" } else { "+" };
        // The least `int64` has no positive twin to negate.
        if let ("-", &Token::Int(digits)) = (sign, self.cursor.peek(0))
            && *self.cursor.peek(1) != Token::Symbol("::")
        {
            self.cursor.take();
            let span = self.cursor.since(start);
            return Ok(Syntax::leaf(whole_number(-i128::from(digits), span)?, span));
        }
        let value = self.operand(Precedence::Sign)?;
        self.call(sign, vec![value], start)
    }

    fn bracketed(&mut self) -> Checked<Syntax> {
        let start = self.cursor.span();
        if self.cursor.take() == Token::Symbol("[") {
            let items = self.list(Vec::new(), "]")?;
            return self.call("list_value", items, start);
        }
        let mut inner = self.whole()?;
        self.cursor.expect(")")?;
        inner.span = self.cursor.since(start);
        Ok(inner)
    }

    fn word(&mut self) -> Checked<Syntax> {
        let start = self.cursor.span();
        if self.is_at_typed_literal() {
            let target = self.data_type()?;
            let text = self.literal()?;
            return self.call("cast", vec![text, target], start);
        }
        let Token::Word(name) = self.cursor.take() else { return Err(self.cursor.expected("a value")) };
        let leaf = |form: Form| Ok(Syntax::leaf(form, start));
        match name.to_lowercase().as_str() {
            "null" => leaf(Form::Null),
            "true" => leaf(Form::Bool(true)),
            "false" => leaf(Form::Bool(false)),
            "not" => self.operand(Precedence::Not).and_then(|value| self.call("not", vec![value], start)),
            "case" if self.is_at_value() => self.case(start),
            "interval" if self.is_at_length() => self.interval(start),
            word if self.cursor.skip("(") => self.function(word, start),
            _ => leaf(Form::Column { name, is_quoted: false }),
        }
    }

    fn is_at_typed_literal(&self) -> bool {
        let phrases = ["date", "time", "timestamp", "datetime", "timestamptz", "timestamp with time zone"];
        let has_text = |phrase: &str| matches!(self.cursor.peek(phrase.split(' ').count()), Token::Text(_));
        phrases.into_iter().any(|phrase| self.cursor.is_at(phrase) && has_text(phrase))
    }

    /// Whether a value starts here, and not what follows one.
    fn is_at_value(&self) -> bool {
        match self.cursor.peek(0) {
            Token::End => false,
            Token::Symbol(symbol) => *symbol == "(",
            _ => self.operator().is_none() && !["then", "else", "end", "as"].iter().any(|word| self.cursor.is_at(word)),
        }
    }

    fn is_at_length(&self) -> bool {
        let is_unit = |token: &Token| matches!(token, Token::Word(word) if named(&UNITS, word).is_some());
        match self.cursor.peek(0) {
            Token::Text(_) | Token::Int(_) | Token::Float(_) | Token::Symbol("(") => true,
            Token::Symbol("-") => is_unit(self.cursor.peek(2)),
            _ => false,
        }
    }

    fn case(&mut self, start: Span) -> Checked<Syntax> {
        let has_subject = !self.cursor.is_at("when");
        let mut args = if has_subject { vec![self.whole()?] } else { Vec::new() };
        self.cursor.expect("when")?;
        loop {
            args.push(self.whole()?);
            self.cursor.expect("then")?;
            args.push(self.whole()?);
            if !self.cursor.skip("when") {
                break;
            }
        }
        args.push(if self.cursor.skip("else") { self.whole()? } else { Syntax::leaf(Form::Null, self.cursor.span()) });
        self.cursor.expect("end")?;
        self.call(if has_subject { "case of" } else { "case when" }, args, start)
    }

    /// `interval '90 minutes'`, `interval 3 day` or `interval (n) day`.
    fn interval(&mut self, start: Span) -> Checked<Syntax> {
        let length = self.value()?;
        let at = self.cursor.span();
        let cast = |parser: &Self, value: Syntax, target: DataType| {
            parser.call("cast", vec![value, Syntax::leaf(Form::Type(target), at)], start)
        };
        let is_text = matches!(length.form, Form::Text(_));
        match self.cursor.peek(0).clone() {
            Token::Word(unit) if named(&UNITS, &unit).is_some() => {
                let length = if is_text { cast(self, length, DataType::Float64)? } else { length };
                self.cursor.take();
                self.call("interval of", vec![Syntax::leaf(Form::Text(unit.to_lowercase()), at), length], start)
            }
            _ if is_text => cast(self, length, Kind::Interval.data_type()),
            _ => Err(self.cursor.expected("a unit such as `day`")),
        }
    }

    /// What follows a function's name and its opening bracket.
    fn function(&mut self, name: &str, start: Span) -> Checked<Syntax> {
        let function = functions::named(name, start)?;
        let args = match name {
            "trim" => return self.trim(start),
            "cast" | "try_cast" => self.cast_args(),
            "extract" => self.extract_args(),
            "substring" => self.substring_args(),
            _ => self.list(Vec::new(), ")"),
        }?;
        Syntax::new(Form::Call(function), args, self.cursor.since(start))
    }

    /// `text, characters`, or `leading characters from text` with `both` or `trailing` as the other ends.
    fn trim(&mut self, start: Span) -> Checked<Syntax> {
        let ends = [("both", "trim"), ("leading", "ltrim"), ("trailing", "rtrim")];
        let has_more = matches!(self.cursor.peek(1), Token::Text(_) | Token::Word(_) | Token::Quoted(_));
        let name =
            ends.into_iter().find(|(word, _)| has_more && self.cursor.skip(word)).map_or("trim", |(_, name)| name);
        let mut args = if self.cursor.is_at("from") && has_more { Vec::new() } else { vec![self.whole()?] };
        if self.cursor.skip("from") {
            args.insert(0, self.whole()?);
        } else if self.cursor.skip(",") {
            args.push(self.whole()?);
        }
        self.cursor.expect(")")?;
        self.call(name, args, start)
    }

    fn cast_args(&mut self) -> Checked<Vec<Syntax>> {
        let value = self.whole()?;
        self.cursor.expect("as")?;
        let target = self.data_type()?;
        self.cursor.expect(")")?;
        Ok(vec![value, target])
    }

    fn extract_args(&mut self) -> Checked<Vec<Syntax>> {
        let (Token::Word(part) | Token::Text(part)) = self.cursor.peek(0) else {
            return Err(self.cursor.expected("a part such as `hour`"));
        };
        let part = Syntax::leaf(Form::Text(part.to_lowercase()), self.cursor.span());
        self.cursor.take();
        self.cursor.expect("from")?;
        self.list(vec![part], ")")
    }

    /// `text, start, length`, or `text from start for length`.
    fn substring_args(&mut self) -> Checked<Vec<Syntax>> {
        let mut args = vec![self.whole()?];
        for keyword in ["from", "for"] {
            if !self.cursor.skip(keyword) && !self.cursor.skip(",") {
                break;
            }
            args.push(self.whole()?);
        }
        self.cursor.expect(")")?;
        Ok(args)
    }
}

fn whole_number(value: i128, span: Span) -> Checked<Form> {
    let too_large = |_| span.mistake("this integer does not fit an `int64`", "end it with `.0` to make it a float");
    value.try_into().map(Form::Int).map_err(too_large)
}
