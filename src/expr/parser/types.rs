//! The name of a type in a `cast`.

use arrow_schema::DataType;
use shardmill_base::error::Error;

use super::cursor::Cursor;
use crate::expr::kind::{Kind, named_types};
use crate::expr::lexer::Token;
use crate::expr::mistake::{Checked, shortened};
use crate::model::schema::{DEEPEST, depth_of, item_field};

pub(super) fn data_type(cursor: &mut Cursor) -> Checked<DataType> {
    let start = cursor.span();
    let mut data_type = single_type(cursor)?;
    while cursor.skip("[ ]") {
        data_type = DataType::List(item_field(data_type));
        if depth_of(&data_type) > DEEPEST {
            return Err(cursor.since(start).mistake(format!("lists nest {DEEPEST} levels at most"), "take some out"));
        }
    }
    Ok(data_type)
}

fn single_type(cursor: &mut Cursor) -> Checked<DataType> {
    let start = cursor.span();
    for (phrase, kind) in [
        ("timestamp with time zone", Kind::Instant),
        ("timestamp without time zone", Kind::Timestamp),
        ("double precision", Kind::Float),
    ] {
        if cursor.skip(phrase) {
            return Ok(kind.data_type());
        }
    }
    if cursor.skip("decimal") || cursor.skip("numeric") {
        return match sizes(cursor)?[..] {
            [] => Ok(DataType::Decimal128(18, 3)),
            [digits @ 1..=38] => Ok(DataType::Decimal128(digits as u8, 0)),
            [digits @ 1..=38, decimals] if decimals <= digits => Ok(DataType::Decimal128(digits as u8, decimals as i8)),
            _ => Err(cursor
                .since(start)
                .mistake("there is no such decimal", "give 1 to 38 digits, and no more decimals")),
        };
    }
    let Token::Word(name) = cursor.peek(0).clone() else { return Err(cursor.expected("a type")) };
    cursor.take();
    let types = named_types();
    let Some((_, found)) = types.iter().find(|(names, _)| names.contains(&name.to_lowercase().as_str())) else {
        let error = Error::usage(format!("there is no type `{}`", shortened(&name)));
        return Err(start.blame(error.suggesting(&name, types.iter().map(|(names, _)| names[0]))));
    };
    if found.is_string() {
        // As in DuckDB, a length sets no limit.
        sizes(cursor)?;
    }
    Ok(found.clone())
}

/// The numbers in brackets after a type's name, if it has any.
fn sizes(cursor: &mut Cursor) -> Checked<Vec<u64>> {
    let mut all = Vec::new();
    if cursor.skip("(") {
        while all.is_empty() || cursor.skip(",") {
            let &Token::Int(size) = cursor.peek(0) else { return Err(cursor.expected("a number")) };
            cursor.take();
            all.push(size);
        }
        cursor.expect(")")?;
    }
    Ok(all)
}
