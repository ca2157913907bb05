//! Encodes the events of one key as the row that a `sequence` step makes of them.

use arrow_array::{ArrayRef, RecordBatch};
use shardmill_base::error::{Error, Result};

use super::encoding::Encoding;
use super::from_arrow::value_at;
use super::table::Rows;
use super::value::Value;
use crate::steps::sequence::Short;
use crate::steps::{Action, Node, SequencePlan, row_keys};

impl Encoding {
    /// Whether its pipeline has a `sequence` step, so that it takes events and gives a row for many of them.
    pub fn has_sequence(&self) -> bool {
        self.plan.program.sequence.is_some()
    }

    /// The row for the raw events of one key, in the order of [`outputs`](Self::outputs). It has the whole sequence, or
    /// with `session_gap` the latest, up to `max_length`.
    ///
    /// It leaves out the events that training would not see: those that a step before the sequence drops, and those with
    /// a value that is not in the core. It gives a row however few are left, even with empty lists.
    pub fn encode_sequence(&self, events: &RecordBatch) -> Result<Vec<Value>> {
        let program = &self.plan.program;
        let Some((plan, sequence)) = program.sequence_node() else {
            let problem = "the pipeline has no `sequence` step, so it makes no row of several";
            return Err(Error::usage(problem).with_remedy("give one record to `encode`, or a table to `transform`"));
        };
        let nodes = program.applying(&self.plan.slots, true).into_iter().map(|index| &program.nodes[index]);
        let mut rows = self.take_inputs(events)?;
        nodes.filter(|node| node.stage < sequence.stage).try_for_each(|node| rows.apply(self, node, &[]))?;

        let inputs = sequence.reads.iter().map(|&slot| rows.column(slot)).collect::<Result<Vec<_>>>()?;
        check_one_key(plan, &inputs[0])?;
        let all = self.sequences(&inputs, Short::Kept)?;
        let latest = match all.len() {
            0 => self.without_events(plan, sequence, events)?,
            count => all.slice(count - 1, 1),
        };
        let mut row = Rows::of_sequences(program, sequence, latest);
        for node in self.for_records.iter().map(|&index| &program.nodes[index]) {
            if node.stage == sequence.stage && !matches!(node.action, Action::Sequence) {
                row.apply(self, node, &[])?;
            }
        }
        self.outputs_of(&row)?.columns().iter().map(|column| value_at(column, 0)).collect()
    }

    /// The row still has its key, even if filters have dropped every event.
    fn without_events(&self, plan: &SequencePlan, sequence: &Node, events: &RecordBatch) -> Result<ArrayRef> {
        let program = &self.plan.program;
        let slots = [vec![sequence.reads[0]], plan.latest_among(&sequence.reads)].concat();
        let mut rows = self.take_inputs(events)?;
        program.applying(&slots, false).into_iter().try_for_each(|node| rows.apply(self, &program.nodes[node], &[]))?;
        let columns = slots.into_iter().map(|slot| rows.column(slot)).collect::<Result<Vec<_>>>()?;
        plan.without_events(&columns[0], &columns[1..])
    }
}

fn check_one_key(plan: &SequencePlan, column: &ArrayRef) -> Result<()> {
    let keys = row_keys(column)?;
    let mut present = (0..keys.len()).filter(|&row| !keys.is_null(row));
    let Some(first) = present.next() else { return Ok(()) };
    let Some(other) = present.find(|&row| keys.get(row) != keys.get(first)) else { return Ok(()) };
    let [first, other] = [first, other].map(|row| plan.spell(&keys, row));
    Err(Error::input(format!("the events have more than one `{}`: `{first}` and `{other}`", plan.key_name))
        .with_column(&plan.key_name)
        .with_remedy("give those of one, or give all to `transform`"))
}
