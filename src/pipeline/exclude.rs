//! An input's `exclude`: the values whose rows never come in.

use arrow_schema::Schema;
use shardmill_base::config::{Node, Setting};
use shardmill_base::error::Result;
use shardmill_base::shape::{Key, Shape};

use crate::model::type_name::type_name;
use crate::steps::{Program, Slot};

pub(super) const KEYS: &[Key] = &[
    Key::required("column", Shape::Text, "The input column whose values are erased."),
    Key::required("path", Shape::TEXTS, "A table that has those values in a column of that name."),
];

#[derive(Clone, Debug)]
pub(crate) struct Exclude {
    /// The place of its input.
    pub input: usize,
    pub column: String,
    /// Files, folders and globs, as written.
    pub paths: Vec<String>,
    pub origin: Node,
}

/// A column that is tested against one of the pipeline's `excludes`.
#[derive(Clone, Copy)]
pub(crate) struct ExcludedBy {
    pub input: usize,
    pub slot: Slot,
    pub exclude: usize,
}

impl Exclude {
    /// One, or a list of them. Their input is set later.
    pub(super) fn parse_all(setting: Setting) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for item in setting.items() {
            if !item.is_map() {
                return Err(item.must_be("a column and a path, such as `{column: user, path: erased/}`"));
            }
            let options = item.table_of(KEYS)?;
            let column = options.require("column")?;
            let paths = options.require("path")?.items().into_iter().map(|path| path.text().map(str::to_owned));
            let own = Self {
                input: 0,
                column: column.text()?.to_owned(),
                paths: paths.collect::<Result<_>>()?,
                origin: column.node.clone(),
            };
            match all.iter_mut().find(|other| other.column == own.column) {
                Some(other) => other.paths.extend(own.paths),
                None => all.push(own),
            }
        }
        Ok(all)
    }

    fn slot_in(&self, input: &Schema) -> Result<Slot> {
        let name = &self.column;
        let Some((slot, field)) = input.fields().find(name) else {
            let known = input.fields().iter().map(|field| field.name().as_str());
            let error = self.origin.error(format!("`exclude` goes by a column of the input, which has no `{name}`"));
            return Err(error.with_column(name).suggesting(name, known));
        };
        if field.data_type().is_nested() {
            let problem =
                format!("`exclude` takes single values, but column `{name}` is {}", type_name(field.data_type()));
            return Err(self.origin.error(problem).with_column(name).with_remedy("choose another"));
        }
        Ok(slot)
    }
}

/// `event_inputs` are the inputs that are the `events` of a history, each with that history. Those lose the events that
/// have an excluded value in a column of the same name, or in the one that stands for it as their key.
pub(super) fn bind<'a>(
    excludes: impl Iterator<Item = &'a Exclude>,
    input: &Schema,
    program: &Program,
    event_inputs: impl Iterator<Item = (usize, usize)> + Clone,
) -> Result<Vec<ExcludedBy>> {
    let mut all = Vec::new();
    for (place, exclude) in excludes.enumerate() {
        let column = exclude.slot_in(input)?;
        all.push(ExcludedBy { input: exclude.input, slot: column, exclude: place });
        for (events_input, history) in event_inputs.clone() {
            let events = &program.event_programs[&history];
            let mut slots = Vec::from_iter(events.schema.index_of(&exclude.column).ok());
            for (_, node) in program.history_nodes().filter(|(own, _)| *own == history) {
                let keys = [inputs_behind(program, node.reads[0]), inputs_behind(&events.program, events.slots[0])];
                let pairs = keys[0].iter().zip(&keys[1]).filter(|_| keys[0].len() == keys[1].len());
                slots.extend(pairs.filter(|(own, _)| **own == column).map(|(_, theirs)| *theirs));
            }
            slots.retain(|&slot| events.schema.fields().get(slot).is_some_and(|own| !own.data_type().is_nested()));
            all.extend(slots.into_iter().map(|slot| ExcludedBy { input: events_input, slot, exclude: place }));
        }
    }
    Ok(all)
}

/// The input columns that a slot is made of, in the order in which they are read.
fn inputs_behind(program: &Program, slot: Slot) -> Vec<Slot> {
    let mut inputs = Vec::new();
    let mut is_seen = vec![false; program.slots];
    let mut pending = vec![slot];
    while let Some(slot) = pending.pop() {
        match program.nodes.iter().find(|node| node.writes == slot) {
            _ if std::mem::replace(&mut is_seen[slot], true) => {}
            Some(node) => pending.extend(node.reads.iter().rev()),
            None => inputs.push(slot),
        }
    }
    inputs
}
