//! What the next commit does.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardmill_base::wording::counted;
use tracing::{debug, info};

use super::attachments::Attachments;
use super::kind::CommitKind;
use super::leaks::Labels;
use crate::engine::discover::discovery::{Discovery, Member};
use crate::model::ledger::FileId;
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
    pub kind: CommitKind,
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
    pub fn describe(&self, is_first: bool) -> Vec<String> {
        let mut lines: Vec<String> =
            self.discovery.removed.iter().map(|record| format!("remove {}", record.key.path())).collect();
        for read in &self.reads {
            let member = &self.discovery.members[read.member];
            let verb = if member.record.is_none() {
                "add"
            } else if read.counted {
                "read again"
            } else {
                "write"
            };
            lines.push(format!("{verb} {} ({})", member.key.path(), counted(read.opened.rows(), "row")));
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
