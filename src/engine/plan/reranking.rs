//! `--rebuild=COLUMN`: which vocabularies are ranked afresh.

use std::collections::BTreeSet;

use shardmill_base::error::{Error, Result};

use crate::pipeline::Plan;
use crate::sink::Ids;

/// Each of `asked` is the name of a vocabulary or of a column of ids, or several with commas between them.
pub(super) fn vocabularies(asked: &[String], plan: &Plan) -> Result<BTreeSet<usize>> {
    let all = &plan.program.vocabularies;
    let find = |name: &str| {
        let column = plan.sinks.spec.columns.iter().find(|column| column.field.name() == name);
        match column.and_then(|column| column.ids) {
            Some(Ids::Vocabulary(index)) => Some(index),
            _ => all.iter().position(|own| own.name == name),
        }
    };
    let mut found = BTreeSet::new();
    for text in asked {
        let names = if find(text).is_some() { vec![text.as_str()] } else { text.split(',').collect() };
        for name in names {
            let unknown = || {
                let error = Error::usage(format!("`--rebuild={name}` names no column that `categorify` encodes"));
                error.with_column(name).suggesting(name, all.iter().map(|own| own.name.as_str()))
            };
            let index = find(name).ok_or_else(unknown)?;
            // The ranges of a shared table follow one another, so none can change alone.
            found.extend(all[index].shared_table.clone().unwrap_or(index..index + 1));
        }
    }
    Ok(found)
}
