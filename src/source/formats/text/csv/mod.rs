//! CSV and its kin.

mod build;
mod kinds;
mod names;
mod near;
mod rows;
mod sniff;
mod tokens;
mod units;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use serde::{Deserialize, Serialize};
use shardmill_base::error::Error;
use shardmill_base::error::Result;
use shardmill_base::wording::counted;

use self::build::Builder;
pub(crate) use self::kinds::is_null_word;
use self::kinds::{Seen, Style, short_digits};
use self::rows::{Grid, Rows};
use self::sniff::{Layout, sniff};
pub(crate) use self::tokens::Escape;
use super::blocks::{self, Broken, Surveyed, Surveyor, line_at};
use super::stream::{Sample, Stream, readable};
use crate::model::conform::Rounding;
use crate::model::type_name::type_name;
use crate::source::csv_options::CsvOptions;
use crate::source::near::{Look, NearType};
use crate::source::{Hints, ReadOptions};

#[derive(Serialize, Deserialize)]
pub(super) struct Csv {
    grid: Grid,
    columns: Vec<Column>,
    /// Of `columns`, by name.
    places: HashMap<String, usize>,
    /// What was passed over, or could have been read in another way.
    pub warnings: Vec<String>,
    /// Some quoted field has one.
    pub has_escapes: bool,
}

#[derive(Serialize, Deserialize)]
struct Column {
    name: String,
    /// Its place among the fields.
    place: usize,
    seen: Seen,
    /// How it writes numbers, if it can be read as numbers.
    style: Option<Style>,
    /// The pipeline gives its type.
    is_declared: bool,
    /// Nothing in the file or the pipeline says that its points do not divide thousands.
    is_point_guessed: bool,
    near_type: Option<NearType>,
}

#[derive(Default)]
pub(super) struct Notes {
    seen: Vec<Seen>,
    blank: u64,
    /// Whether the last row, if there is one, looks like a spreadsheet's sums.
    ends_in_total: Option<bool>,
    has_quoted_rows: bool,
    has_escapes: bool,
}

fn names_a_total(value: &[u8]) -> bool {
    let value = value.trim_ascii();
    let words = ["total", "totals", "grand total", "sum"];
    words.iter().any(|word| value.strip_suffix(b":").unwrap_or(value).eq_ignore_ascii_case(word.as_bytes()))
}

fn subheader_warning(sample: &Sample, layout: &Layout, options: &ReadOptions) -> Option<String> {
    let lines: Vec<String> =
        layout.subheaders.iter().map(|&at| format!("line {}", line_at(&sample.text, at, 1))).collect();
    let what = format!("{}, which seems to hold units or a second row of the header", lines.join(" and "));
    if lines.is_empty() {
        None
    } else if options.as_first_released {
        Some(format!("{what}, is read as data, as it was when this dataset began; `run --rebuild` passes over it"))
    } else {
        Some(format!("passed over {what}; if it is data, set `csv.header_rows: 1`"))
    }
}

fn warnings(layout: &Layout, notes: &Notes, given: &CsvOptions) -> Vec<String> {
    let below_title = if layout.header.is_some() { "the header" } else { "the rows, as a title" };
    let first_line = if layout.header.is_some() { "the header" } else { "a row" };
    let all = [
        (layout.title > 0, format!("passed over {} above {below_title}", counted(layout.title as u64, "line"))),
        (notes.blank > 0, format!("passed over {} with no value", counted(notes.blank, "row"))),
        (
            layout.has_doubtful_start,
            format!("its first line was read as {first_line}; if it is not, give `csv.header`"),
        ),
        (
            layout.seems_undivided,
            "it was read as one column; if spaces or colons divide it, give `csv.delimiter`".into(),
        ),
        (
            notes.ends_in_total == Some(true),
            "its last row looks like a total, and is read as data; delete it if it is one".into(),
        ),
        (
            notes.has_quoted_rows && given.quotes.is_none(),
            "a quoted field holds tabs and line ends; if those are rows, set `csv.quotes: false`".into(),
        ),
    ];
    all.into_iter().filter_map(|(applies, warning)| applies.then_some(warning)).collect()
}

struct Survey<'a> {
    grid: &'a Grid,
    /// By column, whether the blocks so far have shown all that there is to know of it.
    is_settled: Vec<AtomicBool>,
}

impl Survey<'_> {
    fn look_at(&self, rows: &Rows, place: usize, seen: &mut Seen, line: u64) {
        let text = rows.text();
        let mut has_digits = false;
        for (at, value) in rows.column(place).filter(|(_, value)| !self.grid.is_given_null(value)) {
            if short_digits(&text[at..], value.len()).is_some() {
                has_digits |= !value.is_empty();
                continue;
            }
            if std::mem::take(&mut has_digits) {
                seen.add_digits();
            }
            seen.add(value, || (line_at(text, at, line), readable(value).chars().take(60).collect()));
        }
        if has_digits {
            seen.add_digits();
        }
    }
}

impl Surveyor for Survey<'_> {
    type Notes = Notes;

    fn last_end(&self, text: &[u8]) -> Option<usize> {
        self.grid.dialect.last_end(text)
    }

    fn survey(&self, block: &mut [u8], line: u64) -> Result<(usize, Notes), Broken> {
        let mut rows = Rows::new(block, self.grid);
        let mut count = 0;
        let mut all = vec![Seen::default(); self.grid.width];
        let mut ends_in_total = None;
        while rows.advance()? {
            count += rows.len();
            ends_in_total = rows.column(0).last().map(|(_, value)| names_a_total(value));
            for (place, seen) in all.iter_mut().enumerate().filter(|(_, seen)| !seen.is_text()) {
                if !self.is_settled[place].load(Ordering::Relaxed) {
                    self.look_at(&rows, place, seen, line);
                }
            }
        }
        Ok((
            count,
            Notes {
                seen: all,
                blank: rows.blank,
                ends_in_total,
                has_quoted_rows: rows.has_quoted_rows(),
                has_escapes: rows.has_escapes(),
            },
        ))
    }

    fn merge(&self, all: &mut Notes, later: Notes) -> Result<(), Error> {
        all.seen.resize(self.grid.width, Seen::default());
        all.seen.iter_mut().zip(later.seen).for_each(|(own, theirs)| own.merge(theirs));
        for (seen, is_settled) in all.seen.iter().zip(&self.is_settled) {
            is_settled.store(seen.is_settled(), Ordering::Relaxed);
        }
        all.blank += later.blank;
        all.has_quoted_rows |= later.has_quoted_rows;
        all.has_escapes |= later.has_escapes;
        all.ends_in_total = later.ends_in_total.or(all.ends_in_total);
        Ok(())
    }
}

impl Csv {
    pub fn survey(
        stream: &mut Stream,
        sample: &Sample,
        escape: Escape,
        options: &ReadOptions,
        hints: Hints,
    ) -> Result<(Surveyed, Self, Vec<Field>)> {
        let found = stream.found;
        let given = &options.csv;
        let layout = sniff(sample, escape, options, hints.names, found.key.name.contains(".tsv"))
            .map_err(|problem| found.bad(problem))?;
        let names =
            names::of_columns(&layout, given.names.as_deref(), hints.names).map_err(|problem| found.bad(problem))?;
        let unnamed_at_the_end = names.iter().rev().take_while(|name| name.is_blank).count();
        let grid = Grid {
            dialect: layout.dialect,
            width: names.len(),
            least: names.len() - unnamed_at_the_end,
            header: layout.header.as_ref().map(|names| names.iter().map(|name| readable(name).into_bytes()).collect()),
            null_values: given
                .null_values
                .as_ref()
                .map(|words| words.iter().map(|word| word.as_bytes().to_vec()).collect()),
        };
        stream.skip(layout.start)?;
        let survey = Survey { grid: &grid, is_settled: (0..grid.width).map(|_| AtomicBool::new(false)).collect() };
        let (surveyed, mut notes) = blocks::survey(stream, line_at(&sample.text, layout.start, 1), &survey, hints)?;
        notes.seen.resize(grid.width, Seen::default());

        let mut warnings = warnings(&layout, &notes, given);
        warnings.extend(subheader_warning(sample, &layout, options));
        let header = layout.header.iter().flatten();
        let has_escapes = notes.has_escapes || header.flatten().any(|&byte| byte == b'"');
        let mut marks = notes.seen.iter().filter_map(Seen::decimal).filter(|&mark| mark != grid.dialect.delimiter);
        let usual = marks.next().filter(|&first| marks.all(|other| other == first));
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        for (place, (name, seen)) in names.into_iter().zip(notes.seen).enumerate() {
            // A spreadsheet may save empty columns beside its table.
            if name.is_blank && !seen.has_value() {
                continue;
            }
            let name = name.text;
            let mut style = seen.style(given.decimal, usual, grid.dialect.delimiter);
            let declared = names::declared_type(&name, options);
            let seen =
                if !seen.has_value() && names::is_wanted_as_number(&name, options) { Seen::default() } else { seen };
            if declared.is_some() && style.is_none() {
                style = given
                    .decimal
                    .or(seen.decimal())
                    .or(usual)
                    .map(|decimal| Style { decimal, grouped: true })
                    .or(Some(Style::POINT));
            }
            let data_type = declared.clone().unwrap_or_else(|| seen.data_type(style));
            let stays_text = declared.is_none() && data_type == DataType::Utf8 && seen.has_value();
            let near_type = if stays_text { near::near_type(sample, &layout, &grid, place, &seen) } else { None };
            fields.push(Field::new(&name, data_type, true));
            let is_point_guessed =
                style == Some(Style::POINT) && given.decimal.or(usual).is_none() && seen.has_doubtful_points();
            columns.push(Column {
                name,
                place,
                seen,
                style,
                is_declared: declared.is_some(),
                is_point_guessed,
                near_type,
            });
        }
        let places = columns.iter().enumerate().map(|(index, column)| (column.name.clone(), index)).collect();
        Ok((surveyed, Self { grid, columns, places, warnings, has_escapes }, fields))
    }

    pub fn has_header(&self) -> bool {
        self.grid.header.is_some()
    }

    pub fn describe(&self) -> String {
        let delimiter = match self.grid.dialect.delimiter {
            b'\t' => "tabs".to_owned(),
            other => format!("`{}`", other.escape_ascii()),
        };
        let header = if self.has_header() { "a header" } else { "no header" };
        format!("CSV with {header} and {}, divided by {delimiter}", counted(self.columns.len() as u64, "column"))
    }

    pub fn decimal_commas(&self) -> impl Iterator<Item = &str> {
        let has_commas = |column: &&Column| {
            column.style.is_some_and(|style| style.decimal == b',') && column.seen.decimal() == Some(b',')
        };
        self.columns.iter().filter(has_commas).map(|column| &*column.name)
    }

    pub fn guessed_points(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.is_point_guessed).map(|column| &*column.name)
    }

    pub fn is_all_null(&self, column: usize) -> bool {
        !self.columns[column].seen.has_value() && !self.is_declared(column)
    }

    pub fn is_declared(&self, column: usize) -> bool {
        self.columns[column].is_declared
    }

    fn column(&self, name: &str) -> Option<&Column> {
        self.places.get(name).map(|&index| &self.columns[index])
    }

    pub fn has_dressed_integers(&self, name: &str) -> bool {
        self.column(name).is_some_and(|column| !column.seen.is_whole())
    }

    pub fn near_type(&self, name: &str) -> Option<&NearType> {
        self.column(name)?.near_type.as_ref()
    }

    pub fn why_text(&self, name: &str) -> Option<Error> {
        let column = self.column(name).filter(|column| column.style.is_none() && !column.seen.is_whole())?;
        if let Some(near) =
            column.near_type.as_ref().filter(|near| near.odd.is_first_row && near.odd.look == Look::Word)
        {
            return Some(near.odd.describe(name));
        }
        Some(match &column.seen.odd {
            [_, Some((line, value))] => Error::input(format!("line {line} has `{value}`"))
                .with_line(*line)
                .with_remedy("mend it, or list it in `csv.null_values`, or give the column's type in `csv.types`"),
            [Some((line, value)), _] => {
                Error::input(format!("line {line} has `{value}`, which can be read in more than one way"))
                    .with_line(*line)
                    .with_remedy("give `csv.decimal`")
            }
            _ => Error::input("its numbers can be read in more than one way").with_remedy("give `csv.decimal`"),
        })
    }

    /// An error if text would have to be taken for numbers.
    pub fn check_types(&self, fields: &[&Field]) -> Result<(), Error> {
        for field in fields.iter().filter(|field| field.data_type().is_numeric()) {
            let name = field.name();
            if let Some(why) = self.why_text(name) {
                let wanted = type_name(field.data_type());
                let problem = format!("column `{name}` is string here, but {wanted} in the dataset");
                return Err(why.within(problem).about_type_of(name));
            }
        }
        Ok(())
    }

    /// Returns the number of rows too.
    pub fn parse(&self, text: &mut [u8], fields: &[&Field], expected: usize) -> Result<(usize, Vec<ArrayRef>), Broken> {
        let start = |field: &&Field| {
            let (place, style) = self.column(field.name()).map_or((0, None), |column| (column.place, column.style));
            (place, Builder::new(Field::clone(field), style.unwrap_or(Style::POINT), expected))
        };
        let mut builders: Vec<_> = fields.iter().map(start).collect();
        let mut rows = Rows::new(text, &self.grid);
        let mut count = 0;
        let mut starts = Vec::new();
        let needs_starts = fields
            .iter()
            .any(|field| !matches!(field.data_type(), DataType::Int64 | DataType::Float64 | DataType::Utf8));
        while rows.advance()? {
            count += rows.len();
            if needs_starts {
                starts.extend(rows.column(0).map(|(at, _)| at));
            }
            builders
                .iter_mut()
                .try_for_each(|(place, builder)| builder.extend(rows.text(), rows.column(*place), &self.grid))?;
        }
        let finish = |((_, builder), field): ((usize, Builder), &&Field)| {
            let is_declared = self.column(field.name()).is_some_and(|column| column.is_declared);
            builder.finish(&starts, if is_declared { Rounding::Allowed } else { Rounding::Refused })
        };
        Ok((count, builders.into_iter().zip(fields).map(finish).collect::<Result<_, _>>()?))
    }
}
