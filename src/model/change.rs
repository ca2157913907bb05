//! What one commit has changed in the state, so that its record need not repeat the rest.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::mem::take;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ledger::FileRecord;
use super::shard_set::ShardSet;
use super::state::{CommitNote, State};

/// The lists that grow with the dataset are compared item by item. The rest is small, and is compared as JSON, so that
/// a new field of the state needs no code here.
#[derive(Serialize, Deserialize)]
pub(crate) struct StateChange {
    files: Vec<Splice<FileRecord>>,
    shard_sets: Vec<Splice<ShardSet>>,
    history: Vec<Splice<CommitNote>>,
    rest: Option<Patch>,
}

/// Replaces some items of a list. Its place counts the items as the splices before it have left them.
#[derive(Serialize, Deserialize)]
struct Splice<T> {
    at: usize,
    remove: usize,
    insert: Vec<T>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Patch {
    Set(Value),
    /// Of an object. A field with no patch has gone.
    Fields(BTreeMap<String, Option<Patch>>),
    /// Of an array: its new length, and the items that have changed.
    Items(usize, Vec<(usize, Patch)>),
}

impl StateChange {
    /// Both states are left as they were.
    pub fn between(old: &mut State, new: &mut State) -> serde_json::Result<Self> {
        Ok(Self {
            files: splices(&old.files, &new.files, |file| file.id),
            shard_sets: splices(&old.shard_sets, &new.shard_sets, |own| {
                (own.version, own.split.as_str(), own.partition.as_str(), own.is_copy)
            }),
            history: splices(&old.history, &new.history, |note| note.version),
            rest: Patch::between(&without_lists(old)?, without_lists(new)?),
        })
    }

    /// The state after some commits. `None` if they were not made to this one.
    pub fn apply_all(mut state: State, changes: Vec<Self>) -> Option<State> {
        if changes.is_empty() {
            return Some(state);
        }
        let mut rest = without_lists(&mut state).ok()?;
        let State { mut files, mut shard_sets, mut history, .. } = state;
        for change in changes {
            splice(&mut files, change.files)?;
            splice(&mut shard_sets, change.shard_sets)?;
            splice(&mut history, change.history)?;
            if let Some(patch) = change.rest {
                patch.apply(&mut rest)?;
            }
        }
        Some(State { files, shard_sets, history, ..serde_json::from_value(rest).ok()? })
    }
}

fn without_lists(state: &mut State) -> serde_json::Result<Value> {
    let lists = (take(&mut state.files), take(&mut state.shard_sets), take(&mut state.history));
    let rest = serde_json::to_value(&*state);
    (state.files, state.shard_sets, state.history) = lists;
    rest
}

/// `key` only finds the items to compare, so one that is not unique makes the result longer, and never wrong.
fn splices<'a, T: Clone + PartialEq, K: Hash + Eq>(old: &'a [T], new: &'a [T], key: fn(&'a T) -> K) -> Vec<Splice<T>> {
    let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let places: HashMap<K, usize> = (same..old.len()).map(|place| (key(&old[place]), place)).collect();
    let mut all = Vec::new();
    let mut insert = Vec::new();
    let mut next_old = same;
    for at in same..=new.len() {
        let kept = match new.get(at) {
            Some(item) => places.get(&key(item)).copied().filter(|&place| place >= next_old && old[place] == *item),
            None => Some(old.len()),
        };
        let Some(place) = kept else {
            insert.push(new[at].clone());
            continue;
        };
        if place > next_old || !insert.is_empty() {
            all.push(Splice { at: at - insert.len(), remove: place - next_old, insert: take(&mut insert) });
        }
        next_old = place + 1;
    }
    all
}

fn splice<T>(list: &mut Vec<T>, splices: Vec<Splice<T>>) -> Option<()> {
    for Splice { at, remove, insert } in splices {
        let end = at.checked_add(remove).filter(|&end| end <= list.len())?;
        list.splice(at..end, insert);
    }
    Some(())
}

impl Patch {
    /// `None` if they are the same.
    fn between(old: &Value, new: Value) -> Option<Self> {
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => {
                let gone = old.keys().filter(|name| !new.contains_key(*name));
                let mut fields: BTreeMap<_, _> = gone.map(|name| (name.clone(), None)).collect();
                for (name, value) in new {
                    let patch = Self::from(old.get(&name), value);
                    fields.extend(patch.map(|patch| (name, Some(patch))));
                }
                (!fields.is_empty()).then_some(Self::Fields(fields))
            }
            (Value::Array(old), Value::Array(new)) => {
                let length = new.len();
                let item = |(place, value)| Some((place, Self::from(old.get(place), value)?));
                let items: Vec<_> = new.into_iter().enumerate().filter_map(item).collect();
                (length != old.len() || !items.is_empty()).then_some(Self::Items(length, items))
            }
            // The two zeros are equal as numbers.
            (old, new) => {
                let bits = |value: &Value| value.as_f64().map(f64::to_bits);
                (*old != new || bits(old) != bits(&new)).then_some(Self::Set(new))
            }
        }
    }

    fn from(old: Option<&Value>, new: Value) -> Option<Self> {
        match old {
            Some(old) => Self::between(old, new),
            None => Some(Self::Set(new)),
        }
    }

    fn apply(self, value: &mut Value) -> Option<()> {
        match self {
            Self::Set(new) => *value = new,
            Self::Fields(fields) => {
                let object = value.as_object_mut()?;
                for (name, patch) in fields {
                    match patch {
                        Some(patch) => patch.apply(object.entry(name).or_insert(Value::Null))?,
                        None => _ = object.remove(&name),
                    }
                }
            }
            Self::Items(length, items) => {
                let array = value.as_array_mut()?;
                array.resize(length.min(array.len() + items.len()), Value::Null);
                for (place, patch) in items {
                    patch.apply(array.get_mut(place)?)?;
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn json() -> impl Strategy<Value = Value> {
        let leaves = [Value::Null, 0.0.into(), (-0.0).into(), u64::MAX.into(), (u64::MAX - 1).into(), "a".into()];
        proptest::sample::select(leaves.to_vec()).prop_recursive(3, 20, 4, |inner| {
            prop_oneof![
                vec(inner.clone(), 0..4).prop_map(Value::from),
                btree_map("[ab]", inner, 0..3).prop_map(Value::from_iter)
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn splices_make_the_new_list(mut old in vec((0..9u8, 0..2u8), 0..12), new in vec((0..9u8, 0..2u8), 0..12)) {
            let changes = splices(&old, &new, |item| item.0);
            splice(&mut old, changes).unwrap();
            prop_assert_eq!(old, new);
        }

        #[test]
        fn a_stored_patch_makes_the_new_value(mut old in json(), new in json()) {
            let stored = serde_json::to_string(&Patch::between(&old, new.clone())).unwrap();
            if let Some(patch) = serde_json::from_str::<Option<Patch>>(&stored).unwrap() {
                patch.apply(&mut old).unwrap();
            }
            old.sort_all_objects();
            prop_assert_eq!(old.to_string(), new.to_string());
        }
    }

    #[test]
    fn a_window_that_moves_on_takes_two_splices() {
        let [old, new] = [0..1000, 1..1001].map(Vec::from_iter);
        let changes = splices(&old, &new, |&item| item);
        assert_eq!(changes.iter().map(|own| (own.remove, own.insert.len())).collect::<Vec<_>>(), [(1, 0), (0, 1)]);
    }
}
