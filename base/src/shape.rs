//! What a setting may look like. A parser takes its known keys from here, and so does the JSON Schema for editors.

use serde_json::{Map, Value, json};

/// The form of a value. What depends on other values or on the data is left to the parser.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Any,
    /// One value, read as it is written, so a bare `7` or `true` will do.
    Text,
    Number,
    /// A whole number from 0.
    Count,
    Flag,
    /// One of the names that the function gives.
    Choice(fn() -> Vec<&'static str>),
    List(&'static Shape),
    /// A mapping whose keys the user chooses.
    Map(&'static Shape),
    Table(&'static [Key]),
    Either(&'static [Shape]),
    /// One of that shape, or a list of them.
    OneOrMore(&'static Shape),
    /// One for all columns, or a mapping from columns to theirs.
    PerColumn(&'static Shape),
    /// By its path under the schema's `definitions`.
    Defined(&'static str),
}

/// A key of a mapping, with a sentence that editors show for it.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
    pub is_required: bool,
}

impl Key {
    pub const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Self {
        Self { name, shape, about, is_required: false }
    }

    pub const fn required(name: &'static str, shape: Shape, about: &'static str) -> Self {
        Self { name, shape, about, is_required: true }
    }

    /// An optional key may be null, which counts as absent.
    pub fn schema(&self) -> Value {
        let mut schema = self.shape.schema();
        if !self.is_required {
            schema = json!({"anyOf": [schema, {"type": "null"}]});
        }
        schema["description"] = self.about.into();
        schema
    }
}

/// The names of a parser's choices.
pub fn names<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(name, _)| *name).collect()
}

impl Shape {
    pub const TEXTS: Self = Self::OneOrMore(&Self::Text);

    /// As JSON Schema, draft 7, which is the one that editors know best.
    pub fn schema(&self) -> Value {
        match *self {
            Self::Any => json!({}),
            Self::Text => json!({"type": ["string", "number", "boolean"]}),
            // YAML takes `1_000` for text, where the parser takes it for a number.
            Self::Number => json!({"type": ["number", "string"], "pattern": "^[-+]?([0-9_.]|inf)"}),
            Self::Count => json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]"}),
            Self::Flag => json!({"type": "boolean"}),
            Self::Choice(names) => json!({"enum": names()}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Map(value) => json!({"type": "object", "additionalProperties": value.schema()}),
            Self::Table(keys) => {
                let properties: Map<_, _> = keys.iter().map(|key| (key.name.to_owned(), key.schema())).collect();
                let required: Vec<_> = keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
                json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
            }
            Self::Either(shapes) => any_of(shapes),
            Self::OneOrMore(item) => any_of(&[*item, Self::List(item)]),
            Self::PerColumn(value) => any_of(&[*value, Self::Map(value)]),
            Self::Defined(path) => json!({"allOf": [{"$ref": format!("#/definitions/{path}")}]}),
        }
    }
}

fn any_of(shapes: &[Shape]) -> Value {
    json!({"anyOf": shapes.iter().map(Shape::schema).collect::<Vec<_>>()})
}
