//! `shardmill tag` and `shardmill rollback`.

use std::path::Path;

use serde_json::json;
use shardmill_base::wording::counted;

use super::console::Console;
use crate::{Options, Registry, Result, commands};

/// That of a `--version`, which may be a tag.
pub(super) fn number(dataset: &Path, version: Option<String>) -> Result<Option<u64>> {
    version.map(|version| commands::version_of(dataset, &version)).transpose()
}

pub(super) fn tag(dataset: &Path, name: &str, version: Option<String>, console: &Console) -> Result<()> {
    let tag = commands::tag(dataset, name, number(dataset, version)?)?;
    console.record(&tag);
    console.say(format!("{}: `{name}` keeps version {}", dataset.display(), tag.version));
    Ok(())
}

pub(super) fn delete_tag(dataset: &Path, name: &str, console: &Console) -> Result<()> {
    commands::delete_tag(dataset, name)?;
    console.record(&json!({"name": name, "deleted": true}));
    console
        .say(format!("{}: deleted `{name}`; the next run deletes the files that only it has kept", dataset.display()));
    Ok(())
}

pub(super) fn rollback(
    dataset: &Path,
    to: &str,
    registry: &Registry,
    options: &Options,
    console: &Console,
) -> Result<()> {
    let done = commands::rollback(dataset, commands::version_of(dataset, to)?, registry, options)?;
    console.record(&done);
    let place = dataset.display();
    if done.committed {
        let freed = counted(done.ids_freed, "id");
        console.say(format!(
            "{place}: version {} in {:.2} s: restored version {}, and freed {freed}",
            done.version, done.seconds, done.restored
        ));
        console.note("The next run takes in the input files as they are now, so mend or remove the bad ones first.");
    } else {
        console.say(format!("{place}: version {} is the latest already", done.version));
    }
    Ok(())
}
