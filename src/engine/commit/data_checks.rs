//! Judges the rows that a commit adds by the pipeline's `checks`.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use shardmill_base::error::Error;
use shardmill_base::wording::{counted, grouped, quoted_list};
use shardmill_kernels::Moments;

use super::base::Base;
use super::recycling::reused_ids;
use crate::engine::discover::error::CommitError;
use crate::engine::plan::commit_plan::{CommitPlan, Read};
use crate::exec::job::outcome::{Outcome, PartOutcome};
use crate::model::ledger::Cells;
use crate::model::state::State;
use crate::options::CheckResult;
use crate::pipeline::Pipeline;

/// A result, and the job's files that are to blame if it has failed.
pub(crate) struct Verdict(pub CheckResult, Vec<usize>);

pub(crate) struct Judge<'a> {
    pipeline: &'a Pipeline,
    commit_plan: &'a CommitPlan,
    outcome: &'a Outcome,
    /// Those of the job's files that are new and have rows, as opposed to events.
    added: Vec<usize>,
}

/// What a check measures, of any choice of the job's files.
struct Check<'a> {
    key: &'static str,
    subject: Option<&'a str>,
    limit: f64,
    figure_of: &'a dyn Fn(&[usize]) -> f64,
    /// What a figure says, for a sentence.
    words: &'a dyn Fn(f64) -> String,
}

impl<'a> Judge<'a> {
    pub fn new(pipeline: &'a Pipeline, commit_plan: &'a CommitPlan, outcome: &'a Outcome) -> Self {
        let is_added = |read: &Read| {
            let member = &commit_plan.discovery.members[read.member];
            member.record.is_none() && !pipeline.inputs[member.input].is_events()
        };
        let added = (0..commit_plan.reads.len()).filter(|&file| is_added(&commit_plan.reads[file])).collect();
        Self { pipeline, commit_plan, outcome, added }
    }

    /// `state` is the one that the commit would leave.
    pub fn verdicts(&self, base: &Base, state: &State) -> Vec<Verdict> {
        if self.added.is_empty() {
            return Vec::new();
        }
        let checks = &self.commit_plan.plan.checks;
        let mut all = Vec::from_iter(checks.min_rows.map(|least| self.rows(least)));
        all.extend(checks.max_null_rate.iter().map(|(&slot, &limit)| self.nulls(slot, limit)));
        all.extend(checks.max_new_ids.iter().filter_map(|(&index, &limit)| self.new_ids(index, limit, base, state)));
        all.extend(checks.max_drift.iter().filter_map(|(&index, &limit)| self.drift(index, limit, state)));
        all.extend((0..checks.expect.len()).map(|index| self.expectation(index)));
        all
    }

    /// By input column.
    pub fn null_rates(&self) -> BTreeMap<String, f32> {
        let mut all = BTreeMap::<&String, Cells>::new();
        self.parts_of(&self.added)
            .flat_map(|part| &part.running_stats.nulls)
            .for_each(|(name, own)| all.entry(name).or_default().add(*own));
        all.into_iter()
            .filter(|(_, own)| own.missing > 0)
            .map(|(name, own)| (name.clone(), own.null_rate() as f32))
            .collect()
    }

    /// `None` if all have passed.
    pub fn refusal(&self, verdicts: &[Verdict]) -> Option<CommitError> {
        let failed: Vec<&Verdict> = verdicts.iter().filter(|Verdict(result, _)| !result.passed).collect();
        let mut problems = BTreeMap::<usize, Vec<&str>>::new();
        for Verdict(result, files) in &failed {
            files.iter().for_each(|&file| problems.entry(file).or_default().push(&result.message));
        }
        let held = |(file, problems): (usize, Vec<&str>)| {
            let read = &self.commit_plan.reads[file];
            let error = read.opened.found.bad(problems.join("; "));
            let error =
                error.with_remedy("mend or remove the file, or stop the watch and take it in with `run --accept`");
            (self.commit_plan.discovery.members[read.member].input, read.opened.found.clone(), error)
        };
        let Verdict(first, _) = failed.first()?;
        let lines: String = failed.iter().map(|Verdict(result, _)| format!("\n  {}", result.message)).collect();
        let erasure = if self.commit_plan.exclusions.erase() { " or erased" } else { "" };
        let error = Error::input(format!(
            "nothing was committed{erasure}, since {} failed:{lines}",
            counted(failed.len() as u64, "check")
        ))
        .with_note("Mend or remove those files, or commit them as they are with `--accept`.");
        let error = first.files.first().into_iter().fold(error, Error::with_file);
        Some(CommitError::Checks(problems.into_iter().map(held).collect(), error))
    }

    fn parts_of<'b>(&'b self, files: &'b [usize]) -> impl Iterator<Item = &'b PartOutcome> {
        files.iter().flat_map(|&file| self.outcome.parts_of(file)).map(|(_, part)| part)
    }

    /// A test set may well lack the label, so its files are not judged by the columns that they do not have.
    fn having<'b>(&self, files: &[usize], columns: impl Iterator<Item = &'b String> + Clone) -> Vec<usize> {
        let is_judged = |file: &usize| {
            let read = &self.commit_plan.reads[*file];
            let is_fitted = self.pipeline.inputs[self.commit_plan.discovery.members[read.member].input].fit;
            is_fitted || columns.clone().all(|name| read.opened.column_index(name).is_some())
        };
        files.iter().copied().filter(is_judged).collect()
    }

    fn rows(&self, least: u64) -> Verdict {
        let figure_of = |files: &[usize]| self.parts_of(files).map(|part| part.inspected).sum::<u64>() as f64;
        let words =
            |rows: f64| format!("the new files have {}, and need {}", counted(rows as u64, "row"), grouped(least));
        self.judge(
            Check { key: "min_rows", subject: None, limit: least as f64, figure_of: &figure_of, words: &words },
            f64::ge,
        )
    }

    fn nulls(&self, slot: usize, limit: f64) -> Verdict {
        let name = self.commit_plan.plan.input.field(slot).name();
        let figure_of = |files: &[usize]| {
            let mut cells = Cells::default();
            let files = self.having(files, [name].into_iter());
            self.parts_of(&files).filter_map(|part| part.running_stats.nulls.get(name)).for_each(|own| cells.add(*own));
            cells.null_rate()
        };
        let words =
            |rate: f64| format!("the null rate of the new rows is {}, and may be at most {limit}", rounded(rate));
        self.judge(
            Check { key: "max_null_rate", subject: Some(name), limit, figure_of: &figure_of, words: &words },
            f64::le,
        )
    }

    /// `None` for a vocabulary that is counted for the first time, or ranked afresh.
    fn new_ids(&self, index: usize, limit: f64, base: &Base, state: &State) -> Option<Verdict> {
        let now = &state.vocabularies[index];
        let kept = base.state.as_deref().filter(|before| self.commit_plan.kind.keeps_ids() && before.has_rows());
        let mut new = reused_ids(base, self.outcome, index);
        new.insert_range(kept?.vocabulary(&now.name)?.ids().end..now.ids().end);
        let figure_of = |files: &[usize]| {
            let held = files.iter().filter_map(|file| self.outcome.files.get(file)?.held_ids.get(&index));
            held.fold(RoaringBitmap::new(), |all, own| all | own).intersection_len(&new) as f64
        };
        let words = |ids: f64| {
            format!("the new rows take {}, and may take {}", counted(ids as u64, "new id"), grouped(limit as u64))
        };
        let check = Check { key: "max_new_ids", subject: Some(&now.name), limit, figure_of: &figure_of, words: &words };
        Some(self.judge(check, f64::le))
    }

    /// `None` until the step has a mean to work with.
    fn drift(&self, index: usize, limit: f64, state: &State) -> Option<Verdict> {
        let statistic = &state.statistics[index];
        let mean = statistic.given.get("mean").copied().or(statistic.in_use.map(|own| own.mean))?;
        let std = statistic.given.get("std").copied().or(statistic.in_use.map(|own| own.std))?;
        let figure_of = |files: &[usize]| {
            let mut moments = Moments::default();
            self.parts_of(files)
                .filter_map(|part| part.running_stats.moments.get(index))
                .for_each(|own| moments.merge(own));
            if moments.count() == 0 && moments.infinite() > 0 {
                return f64::MAX;
            }
            // As in `status`, a column that has been constant goes by its own unit.
            moments.mean().map_or(0.0, |own| ((own - mean).abs() / if std > 0.0 { std } else { 1.0 }).min(f64::MAX))
        };
        let words = |drift: f64| {
            if drift == f64::MAX {
                return "the mean of the new rows is infinite".to_owned();
            }
            format!(
                "the mean of the new rows is {} standard deviations from the one in use, and may be at most {limit}",
                rounded(drift)
            )
        };
        let check =
            Check { key: "max_drift", subject: Some(&statistic.name), limit, figure_of: &figure_of, words: &words };
        Some(self.judge(check, f64::le))
    }

    fn expectation(&self, index: usize) -> Verdict {
        let (text, sql) = &self.commit_plan.plan.checks.expect[index];
        let figure_of = |files: &[usize]| {
            let files = self.having(files, sql.columns.iter().map(|column| &column.name));
            self.parts_of(&files).filter_map(|part| part.violations.get(index)).sum::<u64>() as f64
        };
        let words = |rows: f64| format!("it is false for {}", counted(rows as u64, "new row"));
        self.judge(
            Check { key: "expect", subject: Some(text), limit: 0.0, figure_of: &figure_of, words: &words },
            f64::le,
        )
    }

    /// The files that fail alone are to blame. If none does, those are that add anything to the figure.
    fn judge(&self, Check { key, subject, limit, figure_of, words }: Check, passes: fn(&f64, &f64) -> bool) -> Verdict {
        let figure = figure_of(&self.added);
        let passed = passes(&figure, &limit);
        let those = |is_blamed: &dyn Fn(f64) -> bool| -> Vec<usize> {
            self.added.iter().copied().filter(|&file| is_blamed(figure_of(&[file]))).collect()
        };
        let mut blamed = Vec::new();
        if !passed {
            let choices = [those(&|own| !passes(&own, &limit)), those(&|own| own > 0.0)];
            blamed = choices.into_iter().find(|files| !files.is_empty()).unwrap_or(self.added.clone());
        }
        let files: Vec<String> =
            blamed.iter().map(|&file| self.commit_plan.reads[file].opened.found.location.to_string()).collect();
        let of = subject.map(|subject| format!(" of `{subject}`")).unwrap_or_default();
        let places = if passed { String::new() } else { format!(", in {}", quoted_list(&files)) };
        let message = format!("`{key}`{of}: {}{places}", words(figure));
        Verdict(
            CheckResult {
                check: key.to_owned(),
                subject: subject.map(str::to_owned),
                figure,
                limit,
                passed,
                files,
                message,
            },
            blamed,
        )
    }
}

/// To four digits, however small it is.
fn rounded(figure: f64) -> f64 {
    format!("{figure:.3e}").parse().unwrap_or(figure)
}
