//! `shardmill status`: the same tables as text and as a page.

mod page;
mod plot;

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use shardmill_base::error::{Error, IoContext, Result};
use shardmill_base::wording::{counted, grouped};

use super::console::Console;
use super::table::Table;
use crate::model::state::CommitNote;
use crate::published::status::{CommitStatus, Status, status, status_at};

/// The page and `--json` have all that are kept.
const COMMITS_AS_TEXT: usize = 10;

/// With `check`, a finding is an error.
pub(super) fn show(
    dataset: &Path,
    version: Option<u64>,
    html: Option<&Path>,
    check: bool,
    console: &Console,
) -> Result<()> {
    let status = version.map_or_else(|| status(dataset), |version| status_at(dataset, version))?;
    if let Some(file) = html {
        write_page(file, &page::render(dataset, &status))?;
    }
    console.record(&status);
    console.say(format!("{}: version {}, generation {}", dataset.display(), status.version, status.generation));
    let latest = &status.commits[status.commits.len().saturating_sub(COMMITS_AS_TEXT)..];
    let tables = [splits, vocabularies, nulls, histories, sequence, statistics, tags].map(|table| table(&status));
    for table in tables.into_iter().chain([commits(latest.iter())]) {
        if !table.rows.is_empty() {
            console.say(format!("\n{table}"));
        }
    }
    console.say(if status.findings.is_empty() { "\nNothing needs attention." } else { "\nNeeds attention:" });
    for findings in by_remedy(&status) {
        findings.1.iter().for_each(|problem| console.say(format!("- {problem}")));
        console.say(format!("  {}", findings.0));
    }
    if let Some(file) = html {
        console.say(format!("\nWrote {}", file.display()));
    }
    let Some(first) = status.findings.first().filter(|_| check) else { return Ok(()) };
    console.note_findings();
    let findings = counted(status.findings.len() as u64, "finding");
    Err(Error::output(format!("it has {findings}, and the first is that {}", first.problem)).in_file(dataset.display()))
}

fn write_page(file: &Path, page: &str) -> Result<()> {
    let is_page =
        file.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
    if !is_page && file.metadata().is_ok_and(|there| there.is_file() && there.len() > 0) {
        let problem = "it exists and is no web page, so it will not be overwritten";
        return Err(Error::usage(problem).with_remedy("give a name that ends in `.html`").in_file(file.display()));
    }
    file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(file, page)).doing("write", file)
}

/// Each remedy, with what it would mend.
fn by_remedy(status: &Status) -> Vec<(&str, Vec<&str>)> {
    let mut groups: Vec<(&str, Vec<&str>)> = Vec::new();
    for finding in &status.findings {
        match groups.iter_mut().find(|(remedy, _)| *remedy == finding.remedy) {
            Some((_, problems)) => problems.push(&finding.problem),
            None => groups.push((finding.remedy, vec![&finding.problem])),
        }
    }
    groups
}

fn splits(status: &Status) -> Table {
    let rows = status.splits.iter().map(|split| {
        let fitted = if split.fit { "yes" } else { "no" };
        let size = bytesize::ByteSize(split.bytes).to_string();
        [split.name.clone(), fitted.to_owned(), grouped(split.files), grouped(split.rows), grouped(split.shards), size]
    });
    Table::new(["split", "fitted", "files", "rows", "shards", "size"], rows)
}

fn vocabularies(status: &Status) -> Table {
    let rows = status.vocabularies.iter().map(|about| {
        [
            about.name.clone(),
            grouped(about.cardinality),
            grouped(about.dead_ids),
            percent(about.out_of_vocabulary_rate),
            grouped(about.stale_rows),
            if about.full { "yes" } else { "no" }.to_owned(),
        ]
    });
    Table::new(["vocabulary", "cardinality", "dead ids", "out of vocabulary", "stale rows", "full"], rows)
}

/// Of the columns that have any.
fn nulls(status: &Status) -> Table {
    let columns = status.columns.iter().filter(|column| column.nulls > 0);
    Table::new(
        ["input column", "nulls", "null rate"],
        columns.map(|own| [own.name.clone(), grouped(own.nulls), percent(own.null_rate)]),
    )
}

fn tags(status: &Status) -> Table {
    Table::new(["tag", "version"], status.tags.iter().map(|tag| [tag.name.clone(), tag.version.to_string()]))
}

fn histories(status: &Status) -> Table {
    let rows = status.histories.iter().map(|about| {
        let name = match &about.features[..] {
            [first, _, ..] => format!("{first} and {} more", about.features.len() - 1),
            only => only.concat(),
        };
        [name, grouped(about.events), grouped(about.null_keys_or_times), grouped(about.stale_rows)]
    });
    Table::new(["history", "events", "null key or time", "stale rows"], rows)
}

fn sequence(status: &Status) -> Table {
    let rows = status.sequence.iter().map(|about| {
        [about.key.clone(), grouped(about.events), grouped(about.events_in_core), grouped(about.null_keys_or_times)]
    });
    Table::new(["sequence", "events", "in the core", "null key or time"], rows)
}

fn statistics(status: &Status) -> Table {
    let number = |value: Option<f64>| match value {
        Some(value) if value != 0.0 && !(1e-3..1e9).contains(&value.abs()) => format!("{value:.3e}"),
        Some(value) => format!("{value:.4}"),
        None => "-".to_owned(),
    };
    let rows = status.statistics.iter().map(|about| {
        [
            format!("{} ({})", about.name, about.step),
            number(about.in_use.map(|fitted| fitted.mean)),
            number(about.running.map(|fitted| fitted.mean)),
            number(about.in_use.map(|fitted| fitted.std)),
            number(about.running.map(|fitted| fitted.std)),
            number(Some(about.drift)),
        ]
    });
    Table::new(["statistic", "mean in use", "running", "std in use", "running", "drift"], rows)
}

fn commits<'a>(commits: impl Iterator<Item = &'a CommitStatus>) -> Table {
    let rows = commits.map(|CommitStatus { note, out_of_vocabulary_rate }| {
        [
            note.restored.map_or(note.version.to_string(), |old| format!("{} (as {old})", note.version)),
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(note.time)).to_string(),
            format!("+{} -{}", grouped(note.files_added), grouped(note.files_removed)),
            grouped(note.rows_written),
            grouped(note.rows_removed),
            rewritten(note),
            grouped(note.new_ids),
            out_of_vocabulary_rate.map_or("-".to_owned(), percent),
        ]
    });
    Table::new(
        ["version", "time", "files", "rows written", "rows removed", "rewritten", "new ids", "out of vocabulary"],
        rows,
    )
}

/// The shards that a commit has written again, to take rows out of them.
fn rewritten(note: &CommitNote) -> String {
    match note.shards_rewritten {
        0 => "-".to_owned(),
        shards => format!("{}, {}", counted(shards, "shard"), bytesize::ByteSize(note.bytes_rewritten)),
    }
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}
