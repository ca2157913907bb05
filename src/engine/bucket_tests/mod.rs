//! An output in a bucket, against `object_store`'s store in memory.

mod failures;
mod races;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use object_store::memory::InMemory;

use self::store::{Client, tree_of, uploaded};
use super::fault_tests::tables::{floats, ints, parquet, published, put, text, tree};
use crate::commands::{status, verify};
use crate::store::read_latest;
use crate::{Options, Pipeline, Summary};

const STEPS: &str = "categorify: {columns: c}, normalize: {columns: x}";

/// So many cases, unless the variable asks for more.
fn cases(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |cases| cases.parse().unwrap())
}

/// Numbers that depend on their seed alone.
struct Draws(u64);

impl Draws {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes());
        (self.0 >> 8) as usize % bound
    }
}

/// A folder with a pipeline and its inputs.
struct Inputs(tempfile::TempDir);

impl Inputs {
    fn new(steps: &str, output: &str) -> Self {
        let inputs = Self(tempfile::tempdir().unwrap());
        inputs.edit(steps, output);
        inputs
    }

    fn edit(&self, steps: &str, output: &str) {
        let text = format!("inputs: {{train: data/}}\nsteps: [{steps}]\noutput: {{path: out, {output}}}");
        put(&self.0.path().join("pipeline.yaml"), text);
    }

    fn write(&self, name: &str, first: i64, words: &str) {
        let words = text(words);
        let rows = first..first + words.len() as i64;
        let columns = [("row", ints(rows.clone())), ("c", words), ("x", floats(rows.map(|row| row as f64)))];
        put(&self.0.path().join("data").join(name), parquet(&columns));
    }

    /// The pipeline's text stays the same wherever its output is, so that outputs can be compared byte for byte.
    fn pipeline(&self, out: &Path) -> Pipeline {
        let mut pipeline = Pipeline::load(self.0.path().join("pipeline.yaml")).unwrap();
        pipeline.output.folder = out.to_owned();
        pipeline
    }

    fn run(&self, out: &Path, options: &Options) -> crate::Result<Summary> {
        crate::commands::run(&self.pipeline(out), &options.clone().workers(2))
    }
}

fn published_in(objects: &InMemory) -> BTreeMap<String, Vec<u8>> {
    tree_of(objects).into_iter().filter(|(name, _)| !name.starts_with("_state/")).collect()
}

/// The state has its lock, one record and that record's segments, and every file passes its checksum.
#[track_caller]
fn assert_whole_and_tidy(objects: &InMemory, case: &str) {
    let client = Client::sound(objects);
    let segments = read_latest(&client.out).unwrap().unwrap().segments().into_keys();
    let needed: BTreeSet<String> = segments.map(|name| format!("packs/{name}")).collect();
    let state = tree_of(objects).into_keys().filter_map(|name| Some(name.strip_prefix("_state/")?.to_owned()));
    let others: Vec<String> = state.filter(|name| !needed.contains(name) && !name.starts_with("retired/")).collect();
    assert!(
        matches!(&others[..], [record, lock] if record.starts_with("commit-") && lock == "lock"),
        "{case}: {others:?}"
    );
    let damaged = verify(&client.out, &Options::default()).unwrap().damaged;
    assert!(damaged.is_empty(), "{case}: {damaged:?}");
}

#[test]
fn a_copy_carries_on_in_either_direction() {
    let inputs = Inputs::new(STEPS, "");
    let [model, copy] = ["model", "copy"].map(|name| inputs.0.path().join(name));
    let options = Options::default();
    for (day, words) in (0..).zip(["a a b", "c b", "d", "e a", "f f c", "g"]) {
        inputs.write(&format!("day{day}"), 10 * day, words);
        inputs.run(&model, &options).unwrap();
        // Three commits on the disk leave a record that has only changes.
        if day == 3 {
            let objects = uploaded(tree(&copy));
            inputs.run(&Client::sound(&objects).out, &options).unwrap();
            assert_whole_and_tidy(&objects, "uploaded");
            assert_eq!(crate::Encoder::open(Client::sound(&objects).out, Some(3)).unwrap().current().version(), 3);
            std::fs::remove_dir_all(&copy).unwrap();
            tree_of(&objects).iter().for_each(|(name, bytes)| put(&copy.join(name), bytes));
        } else {
            inputs.run(&copy, &options).unwrap();
        }
        assert!(published(&copy) == published(&model), "day {day}");
    }
}

#[test]
fn a_small_commit_makes_no_more_requests_in_an_old_dataset() {
    let inputs = Inputs::new(STEPS, "retain: 0s");
    let objects = InMemory::new();
    let mut requests = Vec::new();
    for day in 0..48 {
        inputs.write(&format!("day{day}"), 10 * day, &format!("a b new{day}"));
        let client = Client::sound(&objects);
        inputs.run(&client.out, &Options::default()).unwrap();
        requests.push(client.requests());
    }
    // A commit that merges runs takes some more than one that does not.
    let [young, old] = [&requests[4..16], &requests[36..]].map(|requests| requests.iter().sum::<usize>());
    assert!(old <= young + young / 20, "{requests:?}");
}

#[test]
fn a_lost_object_is_found_in_a_dataset_of_any_size() {
    let inputs = Inputs::new(STEPS, "shuffle: false, partition_by: row");
    inputs.write("wide", 0, &["a"; 1200].join(" "));
    let objects = InMemory::new();
    inputs.run(&Client::sound(&objects).out, &Options::default()).unwrap();
    let mut tree = tree_of(&objects);
    let last = tree.keys().rfind(|name| name.contains("/part-")).unwrap().clone();
    tree.remove(&last);
    let client = Client::sound(&uploaded(tree));
    assert!(status(&client.out).unwrap().findings[0].problem.contains(&last));
    // A run looks at a thousand objects, from one that it draws. It misses this one two times in three.
    let error = (0..60).find_map(|_| inputs.run(&client.out, &Options::default()).err()).unwrap();
    assert!(error.to_string().contains(&last), "{error}");
}

#[test]
fn an_object_that_is_not_ours_is_not_overwritten() {
    let inputs = Inputs::new(STEPS, "");
    inputs.write("a", 0, "a");
    let theirs = BTreeMap::from([("train/_metadata".to_owned(), b"theirs".to_vec())]);
    let objects = uploaded(theirs.clone());
    let error = inputs.run(&Client::sound(&objects).out, &Options::default()).unwrap_err();
    assert!(error.to_string().contains("out/train/_metadata") && error.to_string().contains("not be overwritten"));
    assert_eq!(tree_of(&objects), theirs);
}
