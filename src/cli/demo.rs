//! What `shardmill demo` prints.

use std::path::PathBuf;

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::wording::{counted, grouped};

use super::console::Console;
use crate::commands::demo::PIPELINE;
use crate::commands::{self, Demo, DemoColumn};
use crate::options::Options;

pub(super) fn demo(kept: Option<PathBuf>, options: &Options, console: &Console) -> Result<()> {
    let temporary;
    let folder = match &kept {
        Some(folder) => folder.as_path(),
        None => {
            temporary = tempfile::Builder::new()
                .prefix("shardmill-demo-")
                .tempdir()
                .doing("create a folder in", &std::env::temp_dir())?;
            temporary.path()
        }
    };
    let Demo { pipeline, output, days, runs: [first, second], columns } = commands::demo(folder, options)?;
    let command = format!("$ shardmill run {}", pipeline.display());
    console.say(format!("Made {days} days of click logs, and this pipeline file:\n\n{PIPELINE}\n{command}"));
    console.summary(&output, &first);
    console.say(format!("\nDay {} arrives.\n\n{command}", days + 1));
    console.summary(&output, &second);

    console.say(format!("\n{:<18}{:>12}{:>12}{:>8}", "vocabulary", "ids before", "ids after", "moved"));
    for &DemoColumn { name, ids_before, ids_after, moved } in &columns {
        console.say(format!("{name:<18}{:>12}{:>12}{moved:>8}", grouped(ids_before), grouped(ids_after)));
    }
    let moved = columns.iter().map(|column| column.moved).sum();
    if moved > 0 {
        return Err(Error::internal(format!("{} moved", counted(moved, "id"))));
    }
    console.say(format!(
        "\nNo id moved. The second run read {:.0}% as many rows as the first, in {:.0}% of the time.",
        100.0 * second.rows_read as f64 / first.rows_read as f64,
        100.0 * second.seconds / first.seconds
    ));
    console.say(match &kept {
        Some(_) => format!("The dataset is in {}.", output.display()),
        None => "To keep the files and look at them, name a folder: shardmill demo DIR".to_owned(),
    });
    Ok(())
}
