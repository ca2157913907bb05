//! `shardmill verify`.

use std::path::Path;

use bytesize::ByteSize;
use shardmill_base::wording::counted;

use super::console::Console;
use crate::{Error, Options, Result, commands};

pub(super) fn verify(dataset: &Path, options: &Options, console: &Console) -> Result<()> {
    let found = commands::verify(dataset, options)?;
    console.record_findings(&found);
    if found.without_checksum > 0 {
        options.warn(format!(
            "only the length was checked of {} that an earlier release wrote; the next commit that adds or removes \
             a file gives them checksums",
            counted(found.without_checksum, "shard")
        ));
    }
    let files = counted(found.files, "file");
    if found.damaged.is_empty() {
        let size = ByteSize(found.bytes);
        console.say(format!("{}: version {} is intact, in {files} of {size}", dataset.display(), found.version));
        return Ok(());
    }
    found.damaged.iter().for_each(|file| console.message(&file.message));
    Err(Error::output(format!("found damage in {} of {files}", found.damaged.len())).in_file(dataset.display()))
}
