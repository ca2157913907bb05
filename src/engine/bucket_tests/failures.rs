//! Random histories on a bucket, with each request of each commit failed in turn, against the same history on a disk.

use object_store::memory::InMemory;
use xxhash_rust::xxh3::xxh3_128;

use super::store::{Client, Fate, tree_of};
use super::{Draws, Inputs, STEPS, assert_whole_and_tidy, cases, published, published_in, put};
use crate::commands::{rollback, tag, verify};
use crate::engine::fault_tests::readers::ALL_FORMATS;
use crate::engine::leader::{Leader, Mode};
use crate::exec::executor::Executor;
use crate::store::{read_latest, storage_for};
use crate::{ErrorKind, Options, Registry, Rewrite};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Before,
    AnswerLost,
    Kill,
}

const FAULTS: [Fault; 3] = [Fault::Before, Fault::AnswerLost, Fault::Kill];

/// The faults that a request meets, by its number.
type Faults = fn(usize) -> Vec<Fault>;

fn every_fault(_: usize) -> Vec<Fault> {
    FAULTS.to_vec()
}

/// Keeps the tests quick. A long run, with more than one history, has every fault.
fn faults_in_turn(request: usize) -> Vec<Fault> {
    if cases("BUCKET_HISTORIES", 1) > 1 { every_fault(request) } else { vec![FAULTS[request % FAULTS.len()]] }
}

fn failing(objects: &InMemory, fault: Fault, at: usize) -> Client {
    Client::new(objects, 1, move |request| match fault {
        Fault::Before if request == at => Fate::Refused,
        Fault::AnswerLost if request == at => Fate::Unanswered,
        Fault::Kill if request >= at => Fate::Refused,
        _ => Fate::Served,
    })
}

/// Adds a file, and after the first turn replaces or removes another. Returns how the commit is made.
fn change(inputs: &Inputs, turn: usize, draws: &mut Draws) -> Options {
    let mut write = |name: usize, first: usize| {
        let words: Vec<&str> = (0..4).map(|_| ["a", "b", "c", "d", "e", "f", "g", "-"][draws.below(8)]).collect();
        inputs.write(&format!("day{name}"), first as i64, &words.join(" "));
    };
    write(turn, 100 * turn);
    if turn == 0 {
        return Options::default();
    }
    write(turn - 1, 100 * turn + 50);
    if draws.below(2) == 0 {
        std::fs::remove_file(inputs.0.path().join(format!("data/day{}", turn - 1))).unwrap();
    }
    match draws.below(8) {
        0 => Options::default().rewrite(Rewrite::Rebuild),
        1 => Options::default().rewrite(Rewrite::Reshuffle),
        _ => Options::default(),
    }
}

/// Returns the bucket after the commit. `model` is the same output on a disk, which has made it already.
fn fail_each_request(
    inputs: &Inputs,
    options: &Options,
    before: &InMemory,
    model: &std::path::Path,
    faults: Faults,
) -> InMemory {
    let expected = published(model);
    let version = read_latest(model).unwrap().unwrap().version;
    let after = before.fork();
    let client = Client::sound(&after);
    inputs.run(&client.out, options).unwrap();
    assert!(published_in(&after) == expected);
    let requests = client.requests();
    assert!(requests > 40);
    let published_before = published_in(before);

    for (at, fault) in (0..requests).flat_map(|at| faults(at).into_iter().map(move |fault| (at, fault))) {
        let case = format!("{fault:?} at {at} of version {version}");
        let objects = before.fork();
        let outcome = inputs.run(&failing(&objects, fault, at).out, options);
        let client = Client::sound(&objects);
        let is_recorded = read_latest(&client.out).unwrap().is_some_and(|state| state.version == version);
        match outcome {
            Ok(_) => assert!(published_in(&objects) == expected, "{case}"),
            Err(error) => {
                assert!(error.kind() == ErrorKind::Io && error.to_string().contains("s3://memory"), "{case}: {error}");
                assert!(is_recorded || published_in(&objects) == published_before, "{case} changed the output");
            }
        }
        assert_manifest_is_whole(&objects, &case);
        inputs.run(&client.out, &if is_recorded { Options::default() } else { options.clone() }).unwrap();
        assert!(published_in(&objects) == expected, "{case} was not finished");
        assert_whole_and_tidy(&objects, &case);
        assert!(!tree_of(&objects).keys().any(|name| name.starts_with("_state/retired/")), "{case}");
    }
    after
}

/// Whichever version it is of, a reader finds its shards.
fn assert_manifest_is_whole(objects: &InMemory, case: &str) {
    let tree = tree_of(objects);
    let Some(manifest) = tree.get("manifest.json") else { return };
    let manifest: serde_json::Value = serde_json::from_slice(manifest).unwrap();
    for shard in manifest["splits"]["train"]["shards"].as_array().unwrap() {
        let mut files = vec![(&shard["path"], &shard["checksum"])];
        let parts = shard["files"].as_object().into_iter().flatten();
        files.extend(parts.map(|(part, file)| (file, &shard["checksums"][part])));
        for (file, checksum) in files {
            let found = tree.get(file.as_str().unwrap()).map(|bytes| format!("{:032x}", xxh3_128(bytes)));
            assert_eq!(found.as_deref(), checksum.as_str(), "{case}: {file}");
        }
    }
}

/// Faults come only from `first_failed` on, since a first commit is much the same for every pipeline.
fn histories(seed: u64, steps: &str, output: &str, first_failed: usize, faults: Faults) {
    for case in 0..cases("BUCKET_HISTORIES", 1) {
        let mut draws = Draws(seed + 1000 * case);
        let inputs = Inputs::new(steps, &format!("retain: 0s, {output}"));
        put(&inputs.0.path().join("sizes.csv"), "c,size\na,1\nb,2\n");
        let model = inputs.0.path().join("out");
        let mut objects = InMemory::new();
        for turn in 0..2 + case as usize % 4 {
            let options = change(&inputs, turn, &mut draws);
            inputs.run(&model, &options).unwrap();
            if turn < first_failed {
                inputs.run(&Client::sound(&objects).out, &options).unwrap();
            } else {
                objects = fail_each_request(&inputs, &options, &objects, &model, faults);
            }
        }
    }
}

#[test]
fn a_vocabulary_and_a_statistic() {
    histories(1, STEPS, "shards: 2", 0, faults_in_turn);
}

#[test]
fn every_format() {
    histories(
        2,
        "categorify: {columns: c}",
        &format!("shards: 1, key: row, shuffle: false, {ALL_FORMATS}"),
        1,
        faults_in_turn,
    );
}

#[test]
fn a_join_and_a_history() {
    let steps =
        "join_external: {path: sizes.csv, on: c}, history: {key: c, time: row, features: {seen: {stat: count}}}";
    histories(3, steps, "", 1, faults_in_turn);
}

#[test]
fn sequences() {
    histories(
        4,
        "sequence: {key: c, time: row, core: {x: 1}}, derive: {row: 'row[-1]'}",
        "columns: row",
        1,
        faults_in_turn,
    );
}

/// A watch keeps its workers and its idea of the latest commit, where a run starts afresh.
#[test]
fn a_watch_goes_on_after_any_request_has_failed() {
    let inputs = Inputs::new(STEPS, "retain: 0s");
    let model = inputs.0.path().join("out");
    inputs.write("day0", 0, "a a b");
    let before = InMemory::new();
    inputs.run(&model, &Options::default()).unwrap();
    inputs.run(&Client::sound(&before).out, &Options::default()).unwrap();
    inputs.write("day1", 10, "c b");
    inputs.run(&model, &Options::default()).unwrap();
    let options = Options::default().workers(2);
    for fault in [Fault::Before, Fault::AnswerLost] {
        for at in 0.. {
            let objects = before.fork();
            let client = failing(&objects, fault, at);
            let pipeline = inputs.pipeline(&client.out);
            let storage = storage_for(&client.out, &options);
            let Ok(mut leader) = Leader::open(&pipeline, &options, Executor::default(), Mode::Watch, storage) else {
                continue;
            };
            if let Err(error) = leader.update(true) {
                assert_eq!(error.kind(), ErrorKind::Io, "{fault:?} at {at}: {error}");
                leader.resume().and_then(|()| leader.update(true)).unwrap();
            }
            assert!(published_in(&objects) == published(&model), "{fault:?} at {at}");
            if client.requests() <= at {
                break;
            }
        }
    }
}

#[test]
fn a_tag_outlasts_any_failure_and_a_rollback_to_it_is_whole_or_not_made() {
    let inputs = Inputs::new(STEPS, "retain: 0s");
    let options = Options::default().workers(2);
    let before = InMemory::new();
    inputs.write("day0", 0, "a a b");
    inputs.run(&Client::sound(&before).out, &options).unwrap();
    tag(Client::sound(&before).out, "good", None).unwrap();
    let good = published_in(&before);
    inputs.write("day0", 10, "c d");
    let roll_back = |client: Client| rollback(client.out, 1, &Registry::default(), &options);
    for (at, fault) in (0..).map(|at| (at, FAULTS[at % FAULTS.len()])) {
        let objects = before.fork();
        let client = failing(&objects, fault, at);
        _ = inputs.run(&client.out, &options);
        let run_requests = client.requests();
        inputs.run(&Client::sound(&objects).out, &options).unwrap();
        let client = failing(&objects, fault, at);
        _ = roll_back(client.clone());
        assert_manifest_is_whole(&objects, &format!("{fault:?} at {at}"));
        roll_back(Client::sound(&objects)).unwrap();
        let now = published_in(&objects);
        let is_as_tagged = |(path, bytes)| {
            good.get(path) == Some(bytes) || ["manifest.json", "stats.json"].contains(&String::as_str(path))
        };
        assert!(now.keys().eq(good.keys()) && now.iter().all(is_as_tagged), "{fault:?} at {at}");
        assert!(verify(Client::sound(&objects).out, &options).unwrap().damaged.is_empty());
        if run_requests.max(client.requests()) <= at {
            break;
        }
    }
}
