//! An input's `csv`. Whatever it leaves out is detected.

use arrow_schema::DataType;
use encoding_rs::Encoding;
use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape, names};

use crate::model::dates::DateFormat;
use crate::model::schema::NAMED_TYPES;
use crate::model::type_name::type_name;

const MOST_HEADER_ROWS: u64 = 100;

const DECIMAL_MARKS: [(&str, u8); 2] = [(".", b'.'), (",", b',')];

const KEYS: &[Key] = &[
    Key::optional("delimiter", Shape::Text, "What divides the fields."),
    Key::optional("header", Shape::Flag, "Whether the first row has the names."),
    Key::optional("names", Shape::OneOrMore(&Shape::Any), "The names of the columns, in order."),
    Key::optional("types", Shape::Map(&Shape::Text), "The types of some columns."),
    Key::optional("null_values", Shape::OneOrMore(&Shape::Any), "Words that stand for null."),
    Key::optional("decimal", Shape::Choice(|| names(&DECIMAL_MARKS)), "The decimal mark."),
    Key::optional("encoding", Shape::Text, "The text's encoding, such as `shift_jis`."),
    Key::optional("skip_rows", Shape::Count, "How many lines to pass over at the top."),
    Key::optional("quotes", Shape::Flag, "Whether a quote starts a quoted field."),
    Key::optional("header_rows", Shape::Count, "How many rows the header has."),
    Key::optional("dates", Shape::Map(&Shape::Text), "How some columns write their dates, such as `%d/%m/%Y`."),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct CsvOptions {
    pub delimiter: Option<u8>,
    pub header: Option<bool>,
    pub quotes: Option<bool>,
    pub names: Option<Vec<String>>,
    /// Each under a name or a glob.
    pub types: Vec<(Node, DataType)>,
    pub null_values: Option<Vec<String>>,
    pub decimal: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub skip_rows: Option<usize>,
    pub header_rows: Option<usize>,
    /// Each under a name or a glob.
    pub dates: Vec<(Node, DateFormat)>,
}

impl CsvOptions {
    pub const SHAPE: Shape = Shape::Table(KEYS);

    pub fn parse(setting: Setting) -> Result<Self> {
        let options = setting.table_of(KEYS)?;
        // A bare `null` among them is meant as the word.
        let words = |list: Setting| {
            list.items().iter().map(|word| word.node.text().unwrap_or("null").to_owned()).collect::<Vec<_>>()
        };
        let types = options.read("types", Setting::entries)?.unwrap_or_default();
        let dates = options.read("dates", Setting::entries)?.unwrap_or_default();
        let header_rows = options.read("header_rows", |rows| rows.whole(1..=MOST_HEADER_ROWS))?;
        let header = options.read("header", Setting::flag)?;
        if header == Some(false) && header_rows.is_some() {
            return Err(setting
                .error("`header_rows` counts the rows of a header, and `header` is false")
                .with_remedy("keep one"));
        }
        Ok(Self {
            header_rows: header_rows.map(|rows| rows as usize),
            dates: dates
                .into_iter()
                .map(|(name, codes)| Ok((name.clone(), date_format(codes)?)))
                .collect::<Result<_>>()?,
            delimiter: options.read("delimiter", delimiter)?,
            header: header.or(header_rows.map(|_| true)),
            quotes: options.read("quotes", Setting::flag)?,
            names: options.read("names", |names| {
                Some(words(names)).filter(|all| !all.is_empty()).ok_or_else(|| names.must_be("a list of names"))
            })?,
            types: types
                .into_iter()
                .map(|(name, kind)| Ok((name.clone(), column_type(kind)?)))
                .collect::<Result<_>>()?,
            null_values: options.get("null_values").map(words),
            decimal: options.read("decimal", |decimal| decimal.choice(&DECIMAL_MARKS))?,
            encoding: options.read("encoding", encoding)?,
            skip_rows: options.read("skip_rows", |rows| rows.whole(0..=10_000))?.map(|rows| rows as usize),
        })
    }

    /// What has been given, in a form that never changes.
    pub fn given(&self) -> Vec<String> {
        let list = |words: &Vec<String>| words.join("\n");
        let types =
            self.types.iter().map(|(name, kind)| format!("{} {}", name.text().unwrap_or_default(), type_name(kind)));
        let options = [
            ("delimiter", self.delimiter.map(|byte| byte.to_string())),
            ("header", self.header.map(|header| header.to_string())),
            ("quotes", self.quotes.map(|quotes| quotes.to_string())),
            ("names", self.names.as_ref().map(list)),
            ("null_values", self.null_values.as_ref().map(list)),
            ("decimal", self.decimal.map(|byte| byte.to_string())),
            ("encoding", self.encoding.map(|encoding| encoding.name().to_owned())),
            ("skip_rows", self.skip_rows.map(|rows| rows.to_string())),
            ("header_rows", self.header_rows.map(|rows| rows.to_string())),
        ];
        let dates = self
            .dates
            .iter()
            .map(|(name, format)| format!("dates {} {}", name.text().unwrap_or_default(), format.codes()));
        let options = options.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", value?)));
        options.chain(types).chain(dates).collect()
    }

    /// The names and globs that it gives a type or a way to read dates.
    pub fn named_columns(&self) -> impl Iterator<Item = &Node> {
        self.types.iter().map(|(name, _)| name).chain(self.dates.iter().map(|(name, _)| name))
    }

    /// The type that it gives this very name.
    pub fn type_of(&self, column: &str) -> Option<&DataType> {
        self.types.iter().find(|(name, _)| name.text() == Some(column)).map(|(_, data_type)| data_type)
    }

    /// An exact name wins over a glob.
    pub fn dates_of(&self, column: &str) -> Option<&DateFormat> {
        let matches = |pattern: &str| glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(column));
        let exact = self.dates.iter().find(|(name, _)| name.text() == Some(column));
        let found = exact.or_else(|| self.dates.iter().find(|(name, _)| name.text().is_some_and(matches)));
        found.map(|(_, format)| format)
    }
}

fn date_format(setting: Setting) -> Result<DateFormat> {
    let wanted = "the `strftime` codes of a whole date, in quotes, such as `\"%m/%d/%Y\"` or `\"%d.%m.%Y %H:%M\"`, \
                  with no `%Z`, since a zone's name is ambiguous, and with `%f` only after a point or a comma";
    DateFormat::new(setting.text()?).ok_or_else(|| setting.must_be(wanted))
}

fn delimiter(setting: Setting) -> Result<u8> {
    match setting.text()?.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if self::can_delimit(byte) => Ok(byte),
        _ => Err(setting.must_be("one ASCII character in quotes, such as `\";\"` or `\"\\t\"`")),
    }
}

fn column_type(setting: Setting) -> Result<DataType> {
    let aliases = [
        ("text", DataType::Utf8),
        ("str", DataType::Utf8),
        ("utf8", DataType::Utf8),
        ("int", DataType::Int64),
        ("float", DataType::Float64),
        ("double", DataType::Float64),
        ("boolean", DataType::Boolean),
    ];
    setting.choice(&aliases).or_else(|_| setting.choice(NAMED_TYPES))
}

fn encoding(setting: Setting) -> Result<&'static Encoding> {
    let name = setting.text()?.to_lowercase().replace('_', "-").replace("-sig", "");
    let known =
        [name.replace('-', ""), name.replace("utf16", "utf-16").replace("16-", "16"), name.replace("ft-", "ft_"), name];
    known
        .iter()
        .find_map(|name| Encoding::for_label_no_replacement(name.as_bytes()))
        .ok_or_else(|| setting.must_be("an encoding, such as `utf-8`, `utf-16` or `windows-1252`"))
}

pub(crate) fn can_delimit(byte: u8) -> bool {
    byte.is_ascii() && !b"\"\r\n".contains(&byte)
}
