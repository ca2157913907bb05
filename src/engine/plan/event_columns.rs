//! The columns of the inputs that steps have of their own. They are kept in the metadata of the dataset's schema.

use std::collections::BTreeSet;

use arrow_schema::{Field, FieldRef, Metadata, Schema};

use super::opening::Opened;
use crate::engine::discover::discovery::Discovery;
use crate::model::widen::with_parts_known;
use crate::model::{marks, schema};
use crate::pipeline::Pipeline;
use crate::source::{InputFile, as_integer_ids, holders, settle_schema};

/// By the name of each such input that has had a file. `stored` is the schema of the last commit.
///
/// A column keeps its type, as one of the rows does, until a commit that `reads_all` files meets a value that it cannot
/// hold. An edit that leaves an input none of its files starts it afresh.
pub(super) fn event_columns(
    pipeline: &Pipeline,
    discovery: &Discovery,
    opened: &Opened,
    stored: Option<&Schema>,
    is_edited: bool,
    reads_all: bool,
) -> Metadata {
    let mut all = Metadata::default();
    for (index, input) in pipeline.inputs.iter().enumerate() {
        let Some(mentioned) = &input.event_columns else { continue };
        let files = opened.of_input(discovery, index);
        let seen = columns_of(&files, mentioned);
        let has_columns = !seen.fields().is_empty();
        let keeps_files = discovery.members.iter().any(|member| member.input == index && member.record.is_some());
        let columns = match stored.and_then(|schema| schema::from_text(schema.metadata().get(&input.name)?).ok()) {
            Some(stored) if keeps_files || !is_edited || !has_columns => {
                evolved(&stored, &seen, &files, mentioned, reads_all)
            }
            _ if has_columns => seen,
            _ => continue,
        };
        all.insert(input.name.clone(), schema::to_text(&columns));
    }
    all
}

/// Integers that pandas has written as floats in some of the files stay integers.
fn columns_of(files: &[&InputFile], mentioned: &BTreeSet<String>) -> Schema {
    let mended = |field: &FieldRef| {
        let may_be_ids = field.data_type().is_floating() && mentioned.contains(field.name());
        if may_be_ids { as_integer_ids(field, files, false).0 } else { Field::clone(field) }
    };
    Schema::new(settle_schema(None, files, mentioned).fields().iter().map(mended).collect::<Vec<_>>())
}

fn evolved(
    stored: &Schema,
    seen: &Schema,
    files: &[&InputFile],
    mentioned: &BTreeSet<String>,
    reads_all: bool,
) -> Schema {
    let evolve = |old: &FieldRef| {
        let old = Field::clone(old);
        let Ok(new) = seen.field_with_name(old.name()) else { return old };
        let misfits = || holders(files, old.name()).any(|(file, _)| file.fits(&[&old]).is_ok_and(|fits| !fits));
        if marks::is_empty(new) || new.data_type() == old.data_type() && !marks::is_empty(&old) {
            old
        } else if marks::is_empty(&old) || (reads_all && misfits()) {
            new.clone()
        } else {
            let known = with_parts_known(old.data_type(), new.data_type());
            old.with_data_type(known)
        }
    };
    let added =
        seen.fields().iter().filter(|new| mentioned.contains(new.name()) && stored.index_of(new.name()).is_err());
    Schema::new(stored.fields().iter().map(evolve).chain(added.map(|new| Field::clone(new))).collect::<Vec<_>>())
}
