//! Statistics by group: owners add up each group's terms, keep them in runs, and answer with its summary.

mod buffer;
mod listing;
mod route;
pub(crate) mod settle;
pub(crate) mod sorted;

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use shardmill_kernels::Keys;
use shardmill_kernels::groups::{Shape, Terms};

use crate::keyed::Lazy;
use crate::runs::OwnRuns;
use crate::{Batches, Epoch, ListRequest, Tag};

/// Groups with their terms and summaries, as they go into a table or come out of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GroupEntries {
    /// The table's index.
    pub table: u32,
    /// Each group's key. Null is a group like any other.
    pub keys: Keys,
    /// Going in, they add to the totals, and negated ones retract. With none, a batch is only looked up.
    pub terms: Terms,
    /// The summary in use for each key, or nothing.
    pub in_use: Vec<u64>,
}

/// A batch of rows, reduced to its groups.
#[derive(Clone, Debug)]
pub struct GroupBatch {
    /// The caller's name for it.
    pub tag: Tag,
    /// Its groups, and what it adds to them.
    pub groups: GroupEntries,
    /// Each row's group.
    pub codes: Vec<u32>,
}

/// The summaries in use for a batch's groups.
#[derive(Clone, Debug)]
pub struct Summarized {
    tag: Tag,
    parts: Lazy<(Vec<u32>, Vec<u64>)>,
}

impl Summarized {
    /// The batch's own.
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// The batch's own.
    pub fn codes(&self) -> &[u32] {
        &self.parts.0
    }

    /// [`Shape::width`] words for each group.
    pub fn summaries(&self) -> &[u64] {
        &self.parts.1
    }
}

/// How one worker's share of a table is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupUsage {
    /// Groups that have a summary in use.
    pub groups: u64,
    /// The rows that those summaries rest on.
    pub rows_in_use: u64,
    /// For the null group of a table that keeps medians: the one in use, and the running one.
    pub medians: Option<(f64, Option<f64>)>,
    /// For that of a table that keeps boundaries: those in use.
    pub boundaries: Option<Vec<f64>>,
}

impl GroupUsage {
    /// Adds another worker's share.
    pub fn merge(&mut self, other: &Self) {
        self.groups += other.groups;
        self.rows_in_use += other.rows_in_use;
        self.medians = self.medians.or(other.medians);
        self.boundaries = self.boundaries.take().or_else(|| other.boundaries.clone());
    }
}

/// A whole table, in order of its keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupTable {
    /// Without terms.
    pub groups: GroupEntries,
    /// Each group's summary as it would be fitted now.
    pub running: Vec<u64>,
}

/// What is read out at the end of an epoch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum GroupListing {
    /// For the table at this index.
    Usage(u32, GroupUsage),
    /// For [`ListRequest::changes`] or [`ListRequest::everything`].
    Entries(GroupEntries),
    /// For [`ListRequest::pages`].
    Table(GroupTable),
}

/// Group statistics.
pub trait SummarizeGroups<'scope, T: Epoch> {
    /// Adds each epoch's terms to their groups, and gives every batch the summaries in use, on the worker that held it.
    ///
    /// A statistic comes into use at the end of the first epoch that has an observation of it, and stays as it is from
    /// then on. `updates` restores stored entries and retracts terms. Give every worker the same `requests`. A table's
    /// name is what it is called in warnings. The groups stay in memory.
    fn summarize_groups(
        self,
        tables: Vec<(String, Shape)>,
        updates: Batches<'scope, T, GroupEntries>,
        requests: Batches<'scope, T, ListRequest>,
    ) -> (Batches<'scope, T, Summarized>, Batches<'scope, T, GroupListing>);
}

impl<'scope, T: Epoch> SummarizeGroups<'scope, T> for Batches<'scope, T, GroupBatch> {
    fn summarize_groups(
        self,
        tables: Vec<(String, Shape)>,
        updates: Batches<'scope, T, GroupEntries>,
        requests: Batches<'scope, T, ListRequest>,
    ) -> (Batches<'scope, T, Summarized>, Batches<'scope, T, GroupListing>) {
        let (summarized, settled) = settle::summarize(self, &tables, updates, Rc::<OwnRuns>::default());
        (summarized, listing::list(settled, requests, tables.into_iter().map(|(_, shape)| shape).collect()))
    }
}
