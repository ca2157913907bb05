//! `init`: a pipeline file that suits the data, with a comment on each choice.

mod checks;
mod derived;
mod epochs;
mod folders;
mod inputs;
mod quoting;

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::{DataType, Field};
use shardmill_base::error::Result;
use shardmill_base::wording::{counted, grouped};
use shardmill_kernels::{Interner, Moments};

use self::derived::{Derived, derived, names_in};
use self::inputs::inputs;
use super::{Access, count_columns};
use crate::model::lists::{arrow_error, elements};
use crate::model::schema::{element_type, item_type};
use crate::model::type_name::type_name;
use crate::options::Options;
use crate::registry::Registry;
use crate::source::{Found, Hints, InputFile, Wanted, parallel, settle_schema};
use crate::steps::{moments_of, to_keys};

/// Types are taken from this many files, and values from the first rows of each.
const FILES: usize = 64;
/// The most rows and values that are taken from all of them.
const ROWS: usize = 100_000;
const VALUES: usize = 20_000_000;
/// Only the start of a file is needed, so less is decoded at a time than in a run.
const BATCH_BYTES: u64 = 4 << 20;
/// The name is that of a hidden file, so that no input takes it for data.
const SCHEMA_NOTE: &str = "\
# yaml-language-server: $schema=.shardmill.schema.json
# For an editor to complete and check this file, run `shardmill schema > .shardmill.schema.json` beside it.
";

const LABELS: [&str; 9] = ["label", "target", "clicked", "click", "is_click", "y", "rating", "class", "converted"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Label,
    Category,
    /// Text that holds several values, between bars.
    Tags,
    Number,
    /// 0 or 1.
    Flag,
    /// Never negative, with a long tail.
    Count,
    Unchanged,
}

/// The text of a pipeline file that suits a file, a folder, a glob or a URL, with a comment on each choice.
pub fn init(input: &str, registry: &Registry, options: &Options) -> Result<String> {
    let access = Access::new(registry, options);
    let hints = Hints { batch_bytes: access.hints.batch_bytes.min(BATCH_BYTES), ..access.hints };
    let all = access.find(&[input.to_owned()])?;
    let (found, inputs) = inputs(input, &access.lister(), all);
    let dates = folders::dates(&found.iter().collect::<Vec<_>>()).map(|dates| dates.keys).unwrap_or_default();
    let spread: Vec<Found> = found.iter().step_by(found.len().div_ceil(FILES)).cloned().collect();
    let mut files = Access { hints, ..access }.open(&spread).into_iter().collect::<Result<Vec<_>>>()?;
    files.sort_by_key(|file| !file.found.key.name.starts_with("train"));
    let schema = settle_schema(None, &files.iter().collect::<Vec<_>>(), &BTreeSet::new());
    if schema.fields().is_empty() {
        return Err(found[0].bad("it has no columns").with_remedy("name files that have"));
    }
    let wanted: Vec<Wanted> = schema.fields().iter().cloned().map(Wanted::plain).collect();
    let with_rows: Vec<&InputFile> = files.iter().filter(|file| file.rows() > 0).collect();
    let sample = sample(&with_rows, &wanted, hints)?;
    let counts = count_columns(with_rows.iter().copied());
    let mut uses = BTreeMap::<Use, Vec<&str>>::new();
    let mut notes = String::new();
    let mut proposed = Vec::new();
    let mut taken = names_in(&schema);
    for (place, (field, values)) in schema.fields().iter().zip(&sample).enumerate() {
        // A test set may well have no label.
        let is_label = LABELS.contains(&field.name().to_lowercase().as_str()) && !uses.contains_key(&Use::Label);
        let is_everywhere = is_label || counts.get(field.name().as_str()).copied().unwrap_or(0) == with_rows.len();
        let is_date_folder = dates.contains(field.name());
        let parts = if is_everywhere && !is_date_folder { derived(field, values, &mut taken) } else { Vec::new() };
        let (own, why) = if !is_everywhere {
            (Use::Unchanged, "not in every file".to_owned())
        } else if is_date_folder {
            (
                Use::Unchanged,
                "the date of its folder, and no feature, since a model would never see the next".to_owned(),
            )
        } else if parts.is_empty() {
            judge(field, values, place, uses.contains_key(&Use::Label))?
        } else {
            (Use::Unchanged, "left as it is, beside its parts".to_owned())
        };
        uses.entry(own).or_default().push(field.name());
        notes += &note(field, &why);
        proposed.extend(parts);
    }
    for Derived { field, values, is_part_of_time, .. } in &proposed {
        let (own, why) = if *is_part_of_time {
            (Use::Category, "a category".to_owned())
        } else {
            judge(field, values, usize::MAX, true)?
        };
        uses.entry(own).or_default().push(field.name());
        notes += &note(field, &format!("derived, {why}"));
    }
    let rows = counted(sample[0].len() as u64, "row");
    let model = files[0].describe();
    let sampled =
        |name: &&str| schema.index_of(name).ok().map(|place| (schema.field(place).name().as_str(), &sample[place]));
    let vital = [Use::Label, Use::Category].into_iter().filter_map(|own| uses.get(&own)).flatten().filter_map(sampled);
    let checks =
        checks::checks(&vital.collect::<Vec<_>>(), with_rows.iter().map(|file| file.rows()).min().unwrap_or(0));
    Ok(format!(
        "{SCHEMA_NOTE}# Made by `shardmill init` from {} of {}, and {rows} of them.\n# They are {model}. The columns:\n{notes}version: 1\ninputs:\n{}{checks}{}output:\n  path: out\n{}",
        files.len(),
        counted(found.len() as u64, "file"),
        inputs,
        steps(&proposed, &uses),
        match uses.get(&Use::Label) {
            Some(labels) => format!("  labels: {}\n", quoting::columns(labels)),
            None => "  # Name what the model predicts, and take it out of the steps:\n  # labels: [...]\n".to_owned(),
        }
    ))
}

fn note(field: &Field, why: &str) -> String {
    // A struct's type has the names of its fields, and a line end in one would end the comment.
    let data_type = type_name(field.data_type()).escape_debug().to_string().replace("\\\"", "\"");
    format!("#   {}: {data_type}, {why}\n", quoting::column(field.name()))
}

/// Each column's values in the first rows of every file.
fn sample(files: &[&InputFile], wanted: &[Wanted], hints: Hints) -> Result<Vec<ArrayRef>> {
    let share = ROWS.min(VALUES / wanted.len()).div_ceil(files.len().max(1)).max(1);
    let mut parts: Vec<Vec<ArrayRef>> =
        wanted.iter().map(|wanted| vec![arrow_array::new_empty_array(wanted.field.data_type())]).collect();
    let read = |file: &&InputFile| hints.stop.check().and_then(|()| first_rows(file, wanted, share));
    for batches in parallel::map(hints.threads, files.iter(), read) {
        for columns in batches? {
            parts.iter_mut().zip(columns).for_each(|(parts, column)| parts.push(column));
        }
    }
    let joined = |parts: &Vec<ArrayRef>| {
        arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(arrow_error)
    };
    parts.iter().map(joined).collect()
}

fn first_rows(file: &InputFile, wanted: &[Wanted], most: usize) -> Result<Vec<Vec<ArrayRef>>> {
    let mut batches = Vec::new();
    let mut left = most;
    for batch in file.read_all(wanted)? {
        let (rows, columns) = batch?;
        // A slice would keep the whole batch in memory.
        let taken = UInt32Array::from_iter_values(0..rows.min(left) as u32);
        batches.push(arrow_select::take::take_arrays(&columns, &taken, None).map_err(arrow_error)?);
        left -= taken.len();
        if left == 0 {
            break;
        }
    }
    Ok(batches)
}

fn judge(field: &Field, values: &ArrayRef, place: usize, has_label: bool) -> Result<(Use, String)> {
    let name = field.name().to_lowercase();
    let element = element_type(field.data_type());
    let is_list = item_type(field.data_type()).is_some();
    let is_text = element.is_string() || element.is_binary();
    if !(is_text || element.is_numeric() || *element == DataType::Boolean) || (is_list && element.is_floating()) {
        return Ok((Use::Unchanged, "left as it is".to_owned()));
    }
    let (keys, _) = to_keys(&elements(values)?.0)?;
    let mut distinct = Interner::default();
    distinct.intern(&keys);
    let present = keys.iter().flatten().count();
    let distinct = distinct.keys().iter().flatten().count();
    let moments = if is_text { Moments::default() } else { moments_of(values)? };
    let is_flag = match moments.range() {
        Some((low, high)) if element.is_floating() => distinct == 2 && (low, high) == (0.0, 1.0),
        range => range.is_some_and(|(low, high)| low >= 0.0 && high <= 1.0),
    };
    let is_id = name == "id"
        || ["_id", "_code", "_number", "_no", "zipcode"].iter().any(|ending| name.ends_with(ending))
        || field.name().ends_with("Id")
        || field.name().ends_with("ID")
        || ["user", "item", "zip", "code"].contains(&name.as_str());
    let has_bars = 10 * keys.iter().flatten().filter(|value| value.contains(&b'|')).count() > present;
    // `split_text` would have every CSV column that such a name matches as a glob read as text.
    let is_like_a_glob = name.contains(['*', '?', '[']);
    let (own, why) = match moments.range().zip(moments.mean()) {
        _ if !has_label
            && !is_list
            && (LABELS.contains(&name.as_str()) || (place == 0 && is_flag && name == "_c0")) =>
        {
            (Use::Label, "the label")
        }
        _ if present >= 1000 && distinct == present && (is_text || is_id) => {
            (Use::Unchanged, "left as it is, since no value repeats")
        }
        _ if element.is_string() && !is_list && has_bars && !is_like_a_glob => (Use::Tags, "several categories a row"),
        _ if is_text || is_list || *element == DataType::Boolean || (element.is_integer() && is_id) => {
            (Use::Category, "a category")
        }
        _ if is_flag => (Use::Flag, "only 0 or 1 in these rows, so it is not scaled"),
        Some(((low, high), mean)) if low >= 0.0 && high > 20.0 * mean => (Use::Count, "a number with a long tail"),
        _ => (Use::Number, "a number"),
    };
    Ok((own, format!("{} distinct, {why}", grouped(distinct as u64))))
}

fn steps(derived: &[Derived], uses: &BTreeMap<Use, Vec<&str>>) -> String {
    let step = |comment: &str, name: &str, kinds: &[Use], options: &str| {
        let columns: Vec<&str> = kinds.iter().filter_map(|kind| uses.get(kind)).flatten().copied().collect();
        if columns.is_empty() {
            String::new()
        } else {
            format!("  # {comment}\n  - {name}:\n      columns: {}\n{options}", quoting::columns(&columns))
        }
    };
    let line =
        |own: &Derived| format!("      {}: {}\n", quoting::column(own.field.name()), quoting::column(&own.expression));
    let lines: String = derived.iter().map(line).collect();
    let all = [
        if lines.is_empty() {
            lines
        } else {
            format!("  # Models take no times and no structs, but their parts.\n  - derive:\n{lines}")
        },
        step("Models take no nulls.", "fill_missing", &[Use::Number, Use::Count, Use::Flag], "      value: 0\n"),
        step("So that a stray negative value has a logarithm.", "clip", &[Use::Count], "      min: 0\n"),
        step("ln(x + 1) pulls a long tail in.", "log", &[Use::Count], ""),
        step("Mean 0 and standard deviation 1.", "normalize", &[Use::Number, Use::Count], "      dtype: float32\n"),
        step("Text to lists.", "split_text", &[Use::Tags], "      separator: \"|\"\n"),
        step(
            "Ids that never move. Raise the threshold to leave rare values out.",
            "categorify",
            &[Use::Category, Use::Tags],
            "      freq_threshold: 1\n",
        ),
    ];
    if all.concat().is_empty() { "steps: []\n".to_owned() } else { format!("steps:\n{}", all.concat()) }
}
