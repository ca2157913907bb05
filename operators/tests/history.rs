//! [`History`] against a plain model, on several workers whose every message is serialized, with all epochs in flight.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardmill_operators::kernels::Keys;
use shardmill_operators::kernels::history::{Feature, Kind, Spec, Stat, Window};
use shardmill_operators::{EventBatch, History, RowBatch};
use timely::dataflow::InputHandle;
use timely::dataflow::operators::Inspect;

/// A key, a time and a value.
type Event = (u64, i64, i64);
/// The events of a source, which are also the epoch's rows, and how many epochs ago the source came that it removes.
type Day = (Vec<Event>, Option<usize>);
/// The events of the last 5 times, the sum of all before a delay of 2, and the latest 3.
type Row = (i64, Option<i64>, Vec<i64>);

fn spec() -> Spec {
    let mut latest = Feature::new(Stat::List, Some(0), Window::Whole { delay: 0, reach: None });
    latest.last = Some(3);
    let mut spec = Spec::default();
    spec.columns = vec![Kind::Whole];
    spec.features = vec![
        Feature::new(Stat::Count, None, Window::Whole { delay: 0, reach: Some(5) }),
        Feature::new(Stat::Sum, Some(0), Window::Whole { delay: 2, reach: None }),
        latest,
    ];
    spec
}

/// Two keys that the store cannot tell apart by their hashes.
fn keys_with_one_hash() -> [u64; 2] {
    let mut seen = BTreeMap::new();
    let twins = |key: u64| Some([seen.insert(Keys::stable_hash_of(Some(&key.to_be_bytes())), key)?, key]);
    (0..).find_map(twins).unwrap()
}

fn removed_on(days: &[Day], day: usize) -> Option<usize> {
    day.checked_sub(days[day].1?)
}

fn model(days: &[Day]) -> BTreeMap<u64, Vec<Row>> {
    let mut live = BTreeSet::new();
    let mut all = BTreeMap::new();
    for (day, (rows, _)) in days.iter().enumerate() {
        live.insert(day);
        removed_on(days, day).inspect(|source| _ = live.remove(source));
        let mut events: Vec<Event> = live.iter().flat_map(|&source| days[source].0.clone()).collect();
        events.sort_by_key(|event| event.1);
        let features = |&(key, time, _): &Event| {
            let between = |start: i64, end: i64| -> Vec<i64> {
                events.iter().filter(|own| own.0 == key && (start..end).contains(&own.1)).map(|own| own.2).collect()
            };
            let earlier = between(i64::MIN, time);
            let sum = between(i64::MIN, time - 2).into_iter().reduce(|sum, value| sum + value);
            (between(time - 5, time).len() as i64, sum, earlier[earlier.len().saturating_sub(3)..].to_vec())
        };
        all.insert(day as u64, rows.iter().map(features).collect());
    }
    all
}

fn run(days: Vec<Day>, workers: usize) -> BTreeMap<u64, Vec<Row>> {
    let found = Arc::new(Mutex::new(BTreeMap::new()));
    let shared = found.clone();
    let communication = timely::CommunicationConfig::ProcessBinary(workers);
    let ended = timely::execute(timely::Config { communication, ..timely::Config::thread() }, move |worker| {
        let (mut rows, mut events, mut removed) = (InputHandle::new(), InputHandle::new(), InputHandle::new());
        let found = shared.clone();
        worker.dataflow::<u64, _, _>(|scope| {
            let rows = rows.to_stream(scope).container::<Vec<RowBatch>>();
            rows.history(events.to_stream(scope), removed.to_stream(scope), spec()).inspect(move |features| {
                let [counts, sums] = [0, 1].map(|index| features.columns[index].as_primitive::<Int64Type>());
                let lists = features.columns[2].as_list::<i64>().iter().flatten();
                let lists = lists.map(|list| list.as_primitive::<Int64Type>().values().to_vec());
                let rows = counts.values().iter().zip(sums).zip(lists).map(|((&count, sum), list)| (count, sum, list));
                found.lock().unwrap().insert(features.batch, rows.collect());
            });
        });
        for (day, (own, _)) in days.iter().enumerate() {
            if day % workers == worker.index() {
                let keys = Keys::from_words(own.iter().map(|event| event.0));
                let times = Int64Array::from_iter_values(own.iter().map(|event| event.1));
                let values = Arc::new(Int64Array::from_iter_values(own.iter().map(|event| event.2)));
                rows.send(RowBatch::new(day as u64, keys.clone(), times.clone()));
                events.send(EventBatch::new(keys, times, vec![values], day as u64, 0));
                removed_on(&days, day).inspect(|&source| removed.send(source as u64));
            }
            rows.advance_to(day as u64 + 1);
            events.advance_to(day as u64 + 1);
            removed.advance_to(day as u64 + 1);
            worker.step();
        }
    });
    assert!(ended.unwrap().join().iter().all(Result::is_ok));
    std::mem::take(&mut found.lock().unwrap())
}

fn days() -> impl Strategy<Value = Vec<Day>> {
    let keys = proptest::sample::select([&keys_with_one_hash()[..], &[1, 2, 3]].concat());
    let day = (vec((keys, 0..7i64, -9..9i64), 0..25), proptest::option::weighted(0.2, 1..4usize), 0..8u8);
    vec(day, 1..12).prop_map(|days| {
        // Most days follow the one before, and some are late.
        let in_time = |(day, (events, removes, kind)): (i64, (Vec<Event>, _, u8))| {
            let start = if kind == 0 { 3 * day } else { 6 * day };
            (events.into_iter().map(|(key, time, value)| (key, start + time, value)).collect(), removes)
        };
        (0..).zip(days).map(in_time).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 96, ..Default::default() })]

    #[test]
    fn features_match_the_model(days in days(), workers in 1..4usize) {
        prop_assert_eq!(run(days.clone(), workers), model(&days));
    }
}
