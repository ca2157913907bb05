//! The columns of the inputs that steps have of their own. They are kept in the metadata of the dataset's schema.

use std::collections::BTreeSet;

use arrow_schema::{Field, Metadata, Schema};

use super::opening::Opened;
use crate::engine::discover::discovery::Discovery;
use crate::model::widen::wider;
use crate::model::{marks, schema};
use crate::pipeline::Pipeline;
use crate::source::{InputFile, settle_schema};

/// By the name of each such input that has had a file. `stored` is the schema of the last commit. With `afresh`, an
/// input whose files are all open takes its columns from them alone.
pub(super) fn event_columns(
    pipeline: &Pipeline,
    discovery: &Discovery,
    opened: &Opened,
    stored: Option<&Schema>,
    afresh: bool,
) -> Metadata {
    let mut all = Metadata::default();
    for (index, input) in pipeline.inputs.iter().enumerate() {
        let Some(mentioned) = &input.event_columns else { continue };
        let members = || discovery.members.iter().filter(|member| member.input == index);
        let files: Vec<&InputFile> = members().filter_map(|member| Some(opened.get(member)?.as_ref())).collect();
        let stored = stored.and_then(|schema| schema::from_text(schema.metadata().get(&input.name)?).ok());
        let seen = settle_schema(None, &files, mentioned);
        let has_columns = !seen.fields().is_empty();
        let columns = match stored {
            Some(stored) if !(afresh && has_columns && files.len() == members().count()) => {
                widened(&stored, &seen, mentioned)
            }
            _ if has_columns => Schema::clone(&seen),
            _ => continue,
        };
        all.insert(input.name.clone(), schema::to_text(&columns));
    }
    all
}

/// A type that has nothing in common with the stored one changes nothing, so its file is refused when it is read.
fn widened(stored: &Schema, seen: &Schema, mentioned: &BTreeSet<String>) -> Schema {
    let widen = |old: &Field| match seen.field_with_name(old.name()) {
        Ok(new) if marks::is_empty(new) => old.clone(),
        Ok(new) if marks::is_empty(old) => new.clone(),
        Ok(new) => {
            wider(old.data_type(), new.data_type(), false).map_or(old.clone(), |own| old.clone().with_data_type(own))
        }
        Err(_) => old.clone(),
    };
    let added =
        seen.fields().iter().filter(|new| mentioned.contains(new.name()) && stored.index_of(new.name()).is_err());
    Schema::new(
        stored.fields().iter().map(|old| widen(old)).chain(added.map(|new| Field::clone(new))).collect::<Vec<_>>(),
    )
}
