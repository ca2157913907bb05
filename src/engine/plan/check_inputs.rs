//! What is checked of the files that a commit reads, before any of their rows.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_base::error::{Error, ErrorKind};
use shardmill_base::wording::counted;

use super::commit_plan::Read;
use crate::engine::discover::discovery::{Discovery, Member};
use crate::engine::discover::error::CommitError;
use crate::engine::discover::kept::drop_missing_advice;
use crate::pipeline::Plan;
use crate::source::{Found, check_columns};

/// Returns a warning for each set of columns that files add.
pub(super) fn check_files(discovery: &Discovery, plan: &Plan, reads: &[Read]) -> Result<Vec<String>, CommitError> {
    let mut failed = Vec::new();
    let mut added = BTreeMap::<String, Vec<&Found>>::new();
    let required: Vec<_> = (0..plan.selections.len()).map(|input| plan.wanted(Some(input), true)).collect();
    for read in reads {
        let input = discovery.members[read.member].input;
        let of_events = plan.events_of(Some(input)).map(|(_, events)| &events.schema);
        let wanted = required[input].iter().map(|(_, wanted)| wanted);
        match check_columns(&read.opened, of_events.unwrap_or(&plan.input), wanted) {
            Ok(Some(columns)) if of_events.is_none() => added.entry(columns).or_default().push(&read.opened.found),
            Ok(_) => {}
            Err(error) => failed.push((discovery.members[read.member].input, read.opened.found.clone(), error)),
        }
    }
    let warning = |(columns, files): (String, Vec<&Found>)| {
        let others = if files.len() > 1 {
            format!(" and {}", counted(files.len() as u64 - 1, "other file"))
        } else {
            String::new()
        };
        let place = &files[0].location;
        format!(
            "{place}{others}: left out {columns}, which the dataset does not have; to take a column in, name it in \
             `output.columns`, and for a key within a column, pass `--reshuffle`"
        )
    };
    let passed_over = reads.iter().flat_map(|read| read.opened.warnings());
    if failed.is_empty() {
        Ok(added.into_iter().map(warning).chain(passed_over).collect())
    } else {
        Err(CommitError::Files(failed))
    }
}

pub(super) fn refuse_unreadable(discovery: &Discovery, is_needed: impl Fn(&Member) -> bool) -> Result<(), Error> {
    let lost: Vec<&Member> =
        discovery.members.iter().filter(|member| member.found.is_none() && is_needed(member)).collect();
    // A file that is there comes first, since `--drop-missing` does nothing about it.
    let Some(first) = lost.iter().min_by_key(|member| member.is_missing) else { return Ok(()) };
    let path = first.key.path();
    let rows = counted(first.record.as_ref().map_or(0, |record| record.rows), "row");
    if let Some(problem) = &first.problem {
        let kind = if problem.kind() == ErrorKind::Io { ErrorKind::Io } else { ErrorKind::Output };
        let remedy = format!("The dataset has {rows} from it and has to read it again, so it cannot be skipped");
        return Err(Error::new(kind, format!("{problem}\n  {remedy}")));
    }
    if !first.is_missing {
        return Err(Error::output(format!(
            "{path} has to be read again, but has changed and is not ready, so its {rows} would be lost"
        ))
        .with_remedy("run again once it is complete and has its marker"));
    }
    let others = match lost.len() as u64 - 1 {
        0 => String::new(),
        more => format!(" (and {})", counted(more, "other file")),
    };
    Err(Error::output(format!("{path}{others} has to be read again, but is missing, so its rows would be lost"))
        .with_remedy(format!("put it back, or {}", drop_missing_advice(discovery.missing()))))
}

/// Where another file writes a column with a decimal comma, `1.234` could be either number.
pub(super) fn check_decimal_marks(discovery: &Discovery, reads: &[Read]) -> Result<(), CommitError> {
    let texts = || reads.iter().map(|read| (read, read.opened.facts()));
    let records = discovery.members.iter().filter_map(|member| member.record.as_ref());
    let mut columns: BTreeSet<&str> = records.flat_map(|record| &record.decimal_commas).map(String::as_str).collect();
    columns.extend(texts().flat_map(|(_, text)| text.decimal_commas()));
    let mut failed = Vec::new();
    // A file whose rows are in already stays as it was read.
    for (read, text) in texts().filter(|(read, _)| discovery.members[read.member].record.is_none()) {
        let Some(name) = text.guessed_points().into_iter().find(|&name| columns.contains(name)) else { continue };
        let error = read
            .opened
            .found
            .bad(format!(
                "other files write column `{name}` with a decimal comma, so its points here may divide thousands"
            ))
            .with_column(name)
            .with_remedy("give `csv.decimal`");
        failed.push((discovery.members[read.member].input, read.opened.found.clone(), error));
    }
    if failed.is_empty() { Ok(()) } else { Err(CommitError::Files(failed)) }
}
