//! What the next commit does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardmill_base::wording::{counted, quoted_list};
use tracing::{debug, info};

use super::attachments::Attachments;
use super::kind::CommitKind;
use super::leaks::Labels;
use crate::engine::discover::discovery::{Discovery, Member};
use crate::engine::discover::exclusions::Exclusions;
use crate::model::ledger::{FileId, FileRecord};
use crate::model::state::State;
use crate::pipeline::{Pipeline, Plan};
use crate::source::InputFile;

/// A file to read.
pub(crate) struct Read {
    pub member: usize,
    pub opened: Arc<InputFile>,
    pub counted: bool,
    pub written: bool,
}

pub(crate) struct CommitPlan {
    pub discovery: Discovery,
    pub plan: Arc<Plan>,
    pub attachments: Attachments,
    pub exclusions: Exclusions,
    pub kind: CommitKind,
    /// The vocabularies that are ranked afresh while the others stay.
    pub reranked: BTreeSet<usize>,
    /// Shards are written at all, which they are not by `fit`.
    pub writes: bool,
    /// The shards that stay are brought to wider types as they are.
    pub converts: bool,
    /// See [`ReadOptions`].
    pub as_first_released: bool,
    pub labels: Labels,
    pub reads: Vec<Read>,
    /// The files whose rows leave the shards.
    pub leaving: BTreeSet<FileId>,
    pub warnings: Vec<String>,
}

impl CommitPlan {
    /// Files that `fit` counted are added once more, by the run that writes them.
    pub fn files_added(&self) -> u64 {
        let is_new = |read: &&Read| {
            self.discovery.members[read.member].record.as_ref().is_none_or(|record| read.written && !record.written)
        };
        self.reads.iter().filter(is_new).count() as u64
    }

    /// By member. New files get the next numbers, in order. `state` is the last commit.
    pub fn file_ids(&self, state: Option<&State>) -> Vec<FileId> {
        let mut next = state.map_or(1, |state| state.next_file.0)..;
        let id_of =
            |member: &Member| member.record.as_ref().map_or_else(|| FileId(next.next().unwrap_or(0)), |own| own.id);
        self.discovery.members.iter().map(id_of).collect()
    }

    /// The two generations that the commit joins, if it starts one. `state` is the last commit.
    pub fn generations(&self, state: Option<&State>) -> Option<(u64, u64)> {
        let state = state.filter(|_| !self.kind.keeps_ids() || !self.reranked.is_empty())?;
        Some((state.generation, state.next_generation()))
    }

    pub fn writes_all_shards(&self) -> bool {
        self.writes && self.kind.replaces_shards()
    }

    pub fn changes_counts(&self, pipeline: &Pipeline) -> bool {
        let adds = self
            .reads
            .iter()
            .any(|read| read.counted && pipeline.inputs[self.discovery.members[read.member].input].fit);
        self.kind.recounts() || adds || self.discovery.removed.iter().any(|record| !record.value_counts.is_empty())
    }

    pub fn log(&self) {
        info!(kind = ?self.kind, reads = self.reads.len(), removes = self.discovery.removed.len(), "planned a commit");
        for record in &self.discovery.removed {
            debug!(file = record.key.path(), rows = record.rows, "removes");
        }
        for Read { opened, counted, written, .. } in &self.reads {
            debug!(
                file = opened.found.key.path(),
                rows = opened.rows(),
                format = opened.describe(),
                counted,
                written,
                "reads"
            );
        }
    }

    /// What a dry run prints.
    pub fn describe(&self, pipeline: &Pipeline, is_first: bool) -> Vec<String> {
        let place_of = |input: &str| match pipeline.inputs.iter().find(|own| own.name == input) {
            Some(own) if own.is_events() => "the events of a `history`".to_owned(),
            Some(own) => {
                own.splits.iter().map(|&split| pipeline.splits[split].name.as_str()).collect::<Vec<_>>().join(", ")
            }
            None => input.to_owned(),
        };
        let mut removed: Vec<_> = self.discovery.removed.iter().map(Some).collect();
        let places: BTreeMap<_, usize> = self
            .discovery
            .removed
            .iter()
            .zip(0..)
            .map(|(record, place)| ((&record.input, record.key.path()), place))
            .collect();
        let mut reads = Vec::new();
        for read in &self.reads {
            let member = &self.discovery.members[read.member];
            let input = &pipeline.inputs[member.input].name;
            let replaced = places.get(&(input, member.key.path())).and_then(|&place| removed[place].take());
            let (verb, to) = match &member.record {
                None if replaced.is_some() => ("replace", "in"),
                None => ("add", "to"),
                Some(_) if read.counted => ("read again", "for"),
                Some(_) => ("write", "to"),
            };
            let rows = counted(read.opened.rows(), "row");
            let before = replaced.map(|old| format!(", which has replaced a file of {}", counted(old.rows, "row")));
            reads.push(format!(
                "{verb} {} ({rows}{}) {to} {}",
                member.key.path(),
                before.unwrap_or_default(),
                place_of(input)
            ));
        }
        let remove = |record: &FileRecord| format!("remove {} from {}", record.key.path(), place_of(&record.input));
        let mut lines: Vec<String> = removed.into_iter().flatten().map(remove).chain(reads).collect();
        if !is_first && self.exclusions.erase() {
            lines.push("erase the values that are new in `exclude`".to_owned());
        }
        if self.kind == CommitKind::Update && lines.is_empty() && !self.converts && self.plan.program.sequence.is_none()
        {
            lines.push("take in a changed table".to_owned());
        }
        if !self.reranked.is_empty() {
            let names: Vec<_> =
                self.reranked.iter().map(|&index| &self.plan.program.vocabularies[index].name).collect();
            lines.push(format!("rank the ids of {} afresh, in a new generation", quoted_list(&names)));
        }
        if !is_first && (self.writes_all_shards() || self.converts) {
            lines.push("write all shards again".to_owned());
        } else if self.writes && self.kind.makes_version() && self.plan.program.sequence.is_some() {
            lines.push("write the sequences that are new or have changed".to_owned());
        }
        if !is_first && self.kind == CommitKind::Rebuild {
            lines.push("rank all ids afresh, in a new generation".to_owned());
        }
        lines
    }
}
