//! `status --html`: one file, with no script and nothing to fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use shardmill_base::wording::grouped;

use super::plot::{Bar, across, shaded, upright};
use super::{by_remedy, commits, histories, nulls, percent, sequence, splits, statistics, tags, vocabularies};
use crate::cli::table::Table;
use crate::model::state::CommitNote;
use crate::published::status::{CommitStatus, Status};

pub(super) fn render(dataset: &Path, status: &Status) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (dataset.display()) " · shardmill status" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (dataset.display()) }
                p.muted { "Version " (status.version) ", generation " (status.generation) }
                @if status.findings.is_empty() { p.fine { "Nothing needs attention." } }
                @for (remedy, problems) in by_remedy(status) {
                    div.finding { ul { @for problem in problems { li { (with_code(problem)) } } } p { (with_code(remedy)) } }
                }
                div.plots { (plots(status)) }
                (section("Splits", &splits(status)))
                (section("Vocabularies", &vocabularies(status)))
                (section("Nulls", &nulls(status)))
                (section("Histories", &histories(status)))
                (section("Sequence", &sequence(status)))
                (section("Statistics", &statistics(status)))
                (section("Tags", &tags(status)))
                (section("Commits", &commits(status.commits.iter().rev())))
            }
        }
    };
    page.into_string()
}

fn plots(status: &Status) -> Markup {
    let by_commit = |value: fn(&CommitStatus) -> f64| -> Vec<Bar> {
        status.commits.iter().map(|commit| (commit.note.version.to_string(), value(commit))).collect()
    };
    let whole = |value: f64| grouped(value as u64);
    let sizes = status.vocabularies.iter().map(|about| (about.name.clone(), about.cardinality as f64));
    let drifts = status.statistics.iter().map(|about| (about.name.clone(), about.drift));
    html! {
        (upright("Rows written, by version", &by_commit(|commit| commit.note.rows_written as f64), whole))
        @if !status.vocabularies.is_empty() {
            (upright("New ids, by version", &by_commit(|commit| commit.note.new_ids as f64), whole))
            (upright("Out of vocabulary, by version", &by_commit(|commit| commit.out_of_vocabulary_rate.unwrap_or(0.0)), percent))
            (across("Largest cardinalities", sizes.collect(), whole))
        }
        (by_column("Null rate of the added rows, by column and version", status, |note| &note.null_rates))
        (by_column("Out-of-vocabulary rate, by column and version", status, |note| &note.out_of_vocabulary_rates))
        @if !status.statistics.is_empty() {
            (across("Largest drifts, in standard deviations", drifts.collect(), |drift| format!("{drift:.3}")))
        }
    }
}

/// The columns whose rate has been highest in some version. With none above 0 there is no plot.
fn by_column(title: &str, status: &Status, rates: fn(&CommitNote) -> &BTreeMap<String, f32>) -> Markup {
    let notes = || status.commits.iter().map(|commit| &commit.note);
    let names: BTreeSet<&String> = notes().flat_map(|note| rates(note).keys()).collect();
    let row = |name: &String| {
        (name.clone(), notes().map(|note| rates(note).get(name).map_or(0.0, |&own| own.into())).collect())
    };
    let versions: Vec<u64> = notes().map(|note| note.version).collect();
    html! { @if !names.is_empty() { (shaded(title, &versions, names.into_iter().map(row).collect(), percent)) } }
}

fn section(title: &str, table: &Table) -> Markup {
    html! {
        @if !table.rows.is_empty() {
            h2 { (title) }
            div.scrolls { table {
                thead { tr { @for name in &table.head { th { (name) } } } }
                tbody { @for row in &table.rows { tr { @for cell in row { td { (cell) } } } } }
            } }
        }
    }
}

/// Sets what stands between backticks as code.
fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}
