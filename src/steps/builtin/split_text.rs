//! `split_text`: text to a list of its pieces.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use shardmill_base::config::Setting;
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::model::schema::item_field;
use crate::steps::arrays::numbers::cast;
use crate::steps::{Builder, Needs, Role, Selector, Step};

const OPTIONS: &[Key] =
    &[Selector::COLUMNS, Key::required("separator", Shape::Text, "What stands between the pieces.")];

pub(crate) const KEY: Key = Key::required("split_text", Shape::Table(OPTIONS), "Cuts text into a list of its pieces.");

#[derive(Debug)]
struct SplitText {
    columns: Selector,
    separator: String,
}

pub(crate) fn parse(options: Setting) -> Result<Box<dyn Step>> {
    let options = options.table_of(OPTIONS)?;
    let separator = options.require("separator")?;
    if separator.text()?.is_empty() {
        return Err(separator.must_be("one or more characters in quotes, such as `\"|\"`"));
    }
    Ok(Box::new(SplitText {
        columns: Selector::parse(options.require("columns")?)?,
        separator: separator.text()?.to_owned(),
    }))
}

impl Step for SplitText {
    fn needs(&self) -> Needs {
        Needs::default().text(&self.columns)
    }

    fn compile(&self, builder: &mut Builder) -> Result<()> {
        for column in self.columns.columns(builder.columns())? {
            if !matches!(column.data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Null) {
                return Err(column.unsuitable(&self.columns.origin, "split_text", "text"));
            }
            let separator = self.separator.clone();
            let made =
                column.remade("split_text", &separator, DataType::List(item_field(DataType::Utf8)), Role::Unknown);
            let pieces = builder.add_map(&[&column], made, move |inputs| split(&inputs[0], &separator));
            builder.replace(pieces)?;
        }
        Ok(())
    }
}

fn split(texts: &ArrayRef, separator: &str) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    for text in cast(texts, &DataType::Utf8)?.as_string::<i32>() {
        lists.append_option(text.map(|text| text.split(separator).filter(move |_| !text.is_empty()).map(Some)));
    }
    Ok(Arc::new(lists.finish()))
}
