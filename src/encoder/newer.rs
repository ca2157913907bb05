//! Takes in the events that have happened since a commit.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use arrow_schema::SchemaRef;
use shardmill_base::error::{Error, Result};

use super::encoding::Encoding;
use super::table::{Rows, table_of};
use super::value::Value;
use crate::model::events::FileOrder;
use crate::steps::history::events_of;
use crate::steps::{Action, Node, Program, Slot};

impl Encoding {
    /// An encoding whose `history` steps also see these events, which its commit does not have yet.
    ///
    /// They are raw rows, with the [columns](Self::event_columns) of the files that events come from, and they pass the
    /// steps before the history as those would. `feature` names any feature of the step that they are for. Without it
    /// they go to all such steps, if there is one or none has `events`. An event that the commit has already would count twice.
    pub fn with_events(&self, feature: Option<&str>, events: &RecordBatch) -> Result<Self> {
        let mut next = self.clone();
        for history in self.histories_of(feature)? {
            // Each step gets them in turn, since a later one may read what an earlier one makes of them.
            let inputs = next.event_inputs(history, events)?;
            let newer = &mut next.events.newer[history];
            newer.push(events_of(&inputs, FileOrder::FIRST_OTHER + newer.len() as u64)?);
        }
        Ok(next)
    }

    /// The columns of the events that [`with_events`](Self::with_events) takes. It passes over any others.
    pub fn event_columns(&self, feature: Option<&str>) -> Result<&SchemaRef> {
        Ok(self.columns_of(self.histories_of(feature)?[0]))
    }

    /// Events for [`with_events`](Self::with_events), from columns of one length.
    pub fn events_of<'a>(
        &self,
        feature: Option<&str>,
        columns: impl IntoIterator<Item = (&'a str, &'a [Value])>,
    ) -> Result<RecordBatch> {
        table_of(self.event_columns(feature)?, columns)
    }

    /// The names of the features that `history` steps add.
    pub fn history_features(&self) -> impl Iterator<Item = &str> {
        self.plan.program.histories.iter().flat_map(|history| &history.features).map(String::as_str)
    }

    fn columns_of(&self, history: usize) -> &SchemaRef {
        self.plan.program.event_programs.get(&history).map_or(self.inputs(), |own| &own.schema)
    }

    /// There is at least one.
    fn histories_of(&self, feature: Option<&str>) -> Result<Vec<usize>> {
        let program = &self.plan.program;
        if program.histories.is_empty() {
            let remedy =
                if self.has_sequence() { "give a sequence's events in place of the record" } else { "give none" };
            return Err(Error::usage("events were given, but the pipeline has no `history` step").with_remedy(remedy));
        }
        let mut all = 0..program.histories.len();
        if let Some(name) = feature {
            let found = all.find(|&history| program.histories[history].features.iter().any(|own| own == name));
            let unknown = || {
                Error::usage(format!("no `history` step has a feature `{name}`"))
                    .suggesting(name, self.history_features())
            };
            return Ok(vec![found.ok_or_else(unknown)?]);
        }
        // Two inputs may have the same columns, and an export does not have their paths.
        if let Some(other) = program.event_programs.keys().next().map(|&own| own.max(1)).filter(|own| all.contains(own))
        {
            let [first, other] = [0, other].map(|history| &program.histories[history].features[0]);
            return Err(Error::usage(format!("`{first}` and `{other}` each have their own events"))
                .with_remedy("say which feature these events are for"));
        }
        Ok(all.collect())
    }

    /// What a history's node reads of some events.
    fn event_inputs(&self, history: usize, events: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let (program, slots, nodes) = match self.plan.program.event_programs.get(&history) {
            // An export does not have the `filters` of any input, so they are never applied here.
            Some(own) => (&own.program, &own.slots, own.program.applying(&own.slots, false)),
            None => {
                let program = &self.plan.program;
                let is_own = |node: &Node| matches!(node.action, Action::History { history: own } if own == history);
                let place = program.nodes.iter().position(is_own).unwrap_or(0);
                (
                    program,
                    &program.nodes[place].reads,
                    program.applying_before(place, &program.nodes[place].reads, true),
                )
            }
        };
        let schema = self.columns_of(history);
        let filters =
            nodes.iter().map(|&node| &program.nodes[node]).filter(|node| matches!(node.action, Action::Filter));
        let deciding: Vec<Slot> = slots[..2].iter().copied().chain(filters.map(|node| node.reads[0])).collect();
        let is_required = needed_for(program, &deciding);
        let is_read =
            |slot: &Slot| slots.contains(slot) || nodes.iter().any(|&node| program.nodes[node].reads.contains(slot));
        let mut rows = Rows::new(program, events.num_rows());
        for slot in (0..schema.fields().len()).filter(is_read) {
            if !rows.take_column(slot, events, schema.field(slot))? && is_required[slot] && events.num_rows() > 0 {
                let name = schema.field(slot).name();
                let given = events.schema_ref().fields().iter().map(|field| field.name().as_str());
                return Err(Error::input(format!(
                    "the events have no column `{name}`, which their key, their time or a filter needs"
                ))
                .suggesting(name, given.filter(|own| schema.index_of(own).is_err()))
                .with_column(name));
            }
        }
        rows.slots[program.row_number] = Some(Arc::new(UInt64Array::from_iter_values(0..events.num_rows() as u64)));
        nodes.into_iter().try_for_each(|node| rows.apply(self, &program.nodes[node], &[]))?;
        slots.iter().map(|&slot| rows.column(slot)).collect()
    }
}

/// For each slot, whether these are made of it.
fn needed_for(program: &Program, slots: &[Slot]) -> Vec<bool> {
    let mut is_needed = vec![false; program.slots];
    let read = program.applying(slots, false).into_iter().flat_map(|node| program.nodes[node].reads_to_apply());
    read.chain(slots).for_each(|&slot| is_needed[slot] = true);
    is_needed
}
