//! The operators against sequential twins, on several workers whose every message is serialized, with all epochs in
//! flight at once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, StringArray};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardmill_operators::kernels::Permutation;
use shardmill_operators::kernels::groups::{Measure, Shape, Terms};
use shardmill_operators::*;
use timely::dataflow::InputHandle;
use timely::dataflow::operators::Inspect;
use timely::worker::Worker;

fn on_workers(workers: usize, logic: impl Fn(&mut Worker) + Send + Sync + 'static) {
    let config = timely::Config {
        communication: timely::CommunicationConfig::ProcessBinary(workers),
        ..timely::Config::thread()
    };
    assert!(timely::execute(config, logic).unwrap().join().iter().all(Result::is_ok));
}

type Value = Option<String>;

#[derive(Clone, Debug)]
struct Day {
    /// Each with whether it is counted.
    batches: Vec<(Vec<Value>, bool)>,
    retracts_the_day_before: bool,
}

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    ids: BTreeMap<Tag, Vec<i32>>,
    /// By day: values and counts in id order.
    pages: BTreeMap<u64, Vec<(String, i64)>>,
    /// By day: nulls, kept, cut, kept values, cut values.
    usage: BTreeMap<u64, [i64; 5]>,
}

fn counted(day: &Day) -> impl Iterator<Item = &Value> {
    day.batches.iter().filter(|(_, counted)| *counted).flat_map(|(values, _)| values)
}

fn retracted(days: &[Day], day: usize) -> Vec<Value> {
    if day > 0 && days[day].retracts_the_day_before { counted(&days[day - 1]).cloned().collect() } else { Vec::new() }
}

fn twin(days: &[Day], spec: &VocabularySpec) -> Outcome {
    let mut outcome = Outcome::default();
    let mut counts = BTreeMap::<Value, i64>::new();
    let mut ranked = Vec::<String>::new();
    for (index, day) in days.iter().enumerate() {
        counted(day).for_each(|value| *counts.entry(value.clone()).or_default() += 1);
        retracted(days, index).into_iter().for_each(|value| *counts.entry(value).or_default() -= 1);
        let mut new: Vec<(i64, String)> =
            counts.iter().filter_map(|(value, &count)| Some((-count, value.clone()?))).collect();
        new.retain(|(count, value)| -count >= spec.freq_threshold as i64 && !ranked.contains(value));
        new.sort();
        ranked.extend(new.into_iter().map(|(_, value)| value));
        ranked.truncate(spec.capacity as usize);

        let place = |value: &Value| ranked.iter().position(|known| Some(known) == value.as_ref());
        let id = |value: &Value| {
            place(value)
                .map_or(spec.fallback_id(value.as_ref().map(String::as_bytes)), |at| spec.first_id() + at as u32)
        };
        for (column, (values, _)) in (0..).zip(&day.batches) {
            outcome
                .ids
                .insert(Tag { batch: index as u64, column }, values.iter().map(|value| id(value) as i32).collect());
        }
        outcome
            .pages
            .insert(index as u64, ranked.iter().map(|value| (value.clone(), counts[&Some(value.clone())])).collect());
        let usage = outcome.usage.entry(index as u64).or_default();
        for (value, &count) in counts.iter().filter(|(_, count)| **count > 0) {
            let kind = if value.is_none() { 0 } else { 1 + usize::from(place(value).is_none()) };
            usage[kind] += count;
            usage[kind + 2] += i64::from(kind > 0);
        }
    }
    outcome
}

/// What a dataflow that has seen only the first `seen` days would have stored, as one entry for each change.
fn stored(days: &[Day], seen: usize, spec: &VocabularySpec) -> Entries {
    let mut entries = Entries { restored: true, ..Entries::default() };
    let ranked = &twin(days, spec).pages[&(seen as u64 - 1)];
    for day in 0..seen {
        let gone = retracted(days, day);
        for (value, count) in counted(&days[day]).map(|value| (value, 1)).chain(gone.iter().map(|value| (value, -1))) {
            let place = ranked.iter().position(|(known, _)| Some(known) == value.as_ref());
            entries.keys.push(value.as_ref().map(String::as_bytes));
            entries.counts.push(count);
            entries.ids.push(place.map_or(0, |at| spec.first_id() + at as u32));
        }
    }
    entries
}

/// The first `seen` days are restored, not counted.
fn categorify(days: Vec<Day>, seen: usize, mut spec: VocabularySpec, workers: usize) -> Outcome {
    let restored = (seen > 0).then(|| stored(&days, seen, &spec));
    spec.assigned = seen.checked_sub(1).map_or(0, |last| twin(&days, &spec).pages[&(last as u64)].len() as u32);
    let outcome = Arc::new(Mutex::new(Outcome::default()));
    let shared = outcome.clone();
    on_workers(workers, move |worker| {
        let mut batches = InputHandle::new();
        let mut updates = InputHandle::new();
        let mut requests = InputHandle::new();
        let for_ids = shared.clone();
        let for_listings = shared.clone();
        worker.dataflow::<u64, _, _>(|scope| {
            let hashed = batches.to_stream(scope).container::<Vec<KeyBatch>>().hash_keys();
            let (encoded, vocabularies) = hashed.categorify(vec![spec.clone()], Some(updates.to_stream(scope)));
            encoded.inspect(move |column| drop(for_ids.lock().unwrap().ids.insert(column.tag(), column.ids())));
            vocabularies.list(requests.to_stream(scope)).with_epoch::<()>("Collect", move |&day, listing, _| {
                let mut outcome = for_listings.lock().unwrap();
                if let Listing::Page(Part { data, .. }) = &listing {
                    let values = data.keys.iter().map(|key| String::from_utf8(key.unwrap().to_vec()).unwrap());
                    outcome.pages.insert(day, values.zip(data.counts.clone()).collect());
                }
                if let Listing::Usage(_, usage) = listing {
                    let share = [usage.nulls, usage.kept, usage.cut, usage.kept_values, usage.cut_values];
                    outcome.usage.entry(day).or_default().iter_mut().zip(share).for_each(|(sum, part)| *sum += part);
                }
            });
        });
        restored.iter().filter(|_| worker.index() == 0).for_each(|entries| updates.send(entries.clone()));
        batches.advance_to(seen as u64);
        updates.advance_to(seen as u64);
        requests.advance_to(seen as u64);
        for (index, day) in days.iter().enumerate().skip(seen) {
            for (column, (values, counted)) in (0..).zip(&day.batches).skip(worker.index()).step_by(workers) {
                let tag = Tag { batch: index as u64, column };
                batches.send(KeyBatch::new(tag, 0, values.iter().cloned().collect()).counted(*counted));
            }
            if worker.index() == 0 {
                let gone = retracted(&days, index);
                updates.send(Entries {
                    counts: vec![-1; gone.len()],
                    keys: gone.into_iter().collect(),
                    ..Entries::default()
                });
            }
            let mut request = ListRequest::default();
            request.pages = true;
            requests.send(request);
            batches.advance_to(index as u64 + 1);
            updates.advance_to(index as u64 + 1);
            requests.advance_to(index as u64 + 1);
            (0..day.batches.len() * 3).for_each(|_| _ = worker.step());
        }
    });
    std::mem::take(&mut outcome.lock().unwrap())
}

fn day() -> impl Strategy<Value = Day> {
    let value = proptest::option::weighted(0.9, "(a value that is rather long )?[a-c]{0,3}");
    (vec((vec(value, 0..40), proptest::bool::weighted(0.8)), 0..4), any::<bool>())
        .prop_map(|(batches, retracts_the_day_before)| Day { batches, retracts_the_day_before })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 128, ..Default::default() })]

    #[test]
    fn ids_and_counts_match_a_recount(
        days in vec(day(), 1..7),
        seen in 0..3usize,
        workers in 1..5usize,
        (freq_threshold, capacity, buckets) in (1..4u64, 0..60u32, 1..4u32),
    ) {
        let mut spec = VocabularySpec::default();
        spec.freq_threshold = freq_threshold;
        spec.capacity = capacity;
        spec.buckets = buckets;
        let seen = seen.min(days.len() - 1);
        let mut expected = twin(&days, &spec);
        expected.ids.retain(|tag, _| tag.batch >= seen as u64);
        expected.pages.retain(|&day, _| day >= seen as u64);
        expected.usage.retain(|&day, _| day >= seen as u64);
        prop_assert_eq!(categorify(days, seen, spec, workers), expected);
    }

    #[test]
    fn rows_land_where_the_permutation_says(
        lengths in vec(0..50i64, 1..6),
        workers in 1..5usize,
        shards in 1..9u64,
        seed in proptest::option::of(any::<u64>()),
    ) {
        let rows = lengths.iter().sum::<i64>() as u64;
        let written = Arc::new(Mutex::new(BTreeMap::<u64, Vec<(Option<i64>, String)>>::new()));
        let shared = written.clone();
        let number = |row: i64| (row % 7 != 0).then_some(row);
        on_workers(workers, move |worker| {
            let mut input = InputHandle::new();
            let written = shared.clone();
            worker.dataflow::<u64, _, _>(|scope| {
                let layout = move |_: &(), census: Census| Layout::new(census.rows, shards, seed).with_block_rows(9);
                let blocks = input.to_stream(scope).container::<Vec<Rows<()>>>().shuffle(layout).assemble_blocks();
                let parts = blocks.with_epoch("Read", |_, block, parts| {
                    let columns: Vec<_> = block.columns().map(Result::unwrap).collect();
                    let texts = columns[1].as_string::<i32>().iter().map(|text| text.unwrap().to_owned());
                    let data: Vec<_> = columns[0].as_primitive::<Int64Type>().iter().zip(texts).collect();
                    parts.push(Part::new(block.span.shard, block.span.index, block.span.of, data));
                });
                parts.in_order(|&shard| shard).inspect(move |part| written.lock().unwrap().entry(part.whole).or_default().extend(part.data.clone()));
            });
            for (order, &length) in lengths.iter().enumerate().skip(worker.index()).step_by(workers) {
                let start: i64 = lengths[..order].iter().sum();
                let numbers = Arc::new((start..start + length).map(number).collect::<Int64Array>());
                let texts = Arc::new(StringArray::from_iter_values((start..start + length).map(|row| row.to_string())));
                let size = Census { rows: length as u64, bytes: 0 };
                input.send(Rows { group: (), order: order as u64, size, columns: vec![Column::Array(numbers), Column::Array(texts)], ranks: Vec::new() });
            }
        });
        let order = seed.map_or((0..rows).collect(), |seed| Permutation::new(rows, seed).rows(0..rows));
        let layout = Layout::new(rows, shards, seed);
        let row_at = |position: u64| (number(order[position as usize] as i64), order[position as usize].to_string());
        let expected: BTreeMap<_, Vec<_>> = (0..layout.shards()).map(|shard| (shard, layout.shard(shard).map(row_at).collect())).collect();
        prop_assert_eq!(&*written.lock().unwrap(), &expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 48, ..Default::default() })]

    #[test]
    fn ranks_match_a_sort(batches in vec((0..2u8, vec("(aaaaaaaa)?[ab]{0,3}", 0..30)), 0..60), workers in 1..5usize) {
        let mut firsts = BTreeMap::new();
        let mut expected = BTreeMap::new();
        for (order, (group, keys)) in (0u64..).zip(&batches) {
            (0u32..).zip(keys).for_each(|(row, key)| _ = firsts.entry((*group, key)).or_insert((order, row)));
        }
        for (order, (group, keys)) in (0u64..).zip(&batches) {
            for (row, key) in (0u32..).zip(keys) {
                let (ranks, repeats): &mut (Vec<u64>, Vec<(u32, u64)>) = expected.entry(order).or_default();
                match firsts[&(*group, key)] {
                    first if first == (order, row) => ranks.push(firsts.keys().filter(|other| other.0 == *group && other.1 < key).count() as u64),
                    (first, _) => repeats.push((row, first)),
                }
            }
        }
        let found = Arc::new(Mutex::new(BTreeMap::new()));
        let shared = found.clone();
        let batches = batches.clone();
        on_workers(workers, move |worker| {
            let mut input = InputHandle::new();
            let found = shared.clone();
            worker.dataflow::<u64, _, _>(|scope| {
                let ranked = input.to_stream(scope).container::<Vec<Keyed<u8, u64>>>().rank_by_key();
                ranked.inspect(move |own| _ = found.lock().unwrap().insert(own.data, (own.ranks.clone(), own.repeats.clone())));
            });
            for (order, (group, keys)) in (0..).zip(&batches).skip(worker.index()).step_by(workers) {
                input.send(Keyed { group: *group, order, keys: arrow_array::LargeBinaryArray::from_iter_values(keys), data: order });
            }
        });
        prop_assert_eq!(&*found.lock().unwrap(), &expected);
    }
}

/// By day: each key's rows, median and sum as they would be fitted then, and the median in use.
type Summaries = BTreeMap<u64, Vec<(Value, u64, Option<f64>, f64, Option<f64>)>>;

fn groups_twin(days: &[Vec<(Value, i64)>]) -> Summaries {
    let mut values = BTreeMap::<Value, Vec<i64>>::new();
    let mut in_use = BTreeMap::new();
    let mut all = Summaries::new();
    for (day, rows) in (0..).zip(days) {
        rows.iter().for_each(|(key, value)| values.entry(key.clone()).or_default().push(*value));
        let summary = |(key, own): (&Value, &mut Vec<i64>)| {
            own.sort_unstable();
            let median = Some((own[(own.len() - 1) / 2] + own[own.len() / 2]) as f64 / 2.0);
            let first = *in_use.entry(key.clone()).or_insert(median);
            (key.clone(), own.len() as u64, median, own.iter().sum::<i64>() as f64, first)
        };
        all.insert(day, values.iter_mut().map(summary).collect());
    }
    all
}

/// Also returns the changes that it lists, which restore it.
fn summarize(
    days: Vec<Vec<(Value, i64)>>,
    restored: Vec<GroupEntries>,
    workers: usize,
) -> (Summaries, Vec<GroupEntries>) {
    let mut shape = Shape::default();
    shape.integers = vec![true];
    shape.median = true;
    let outcome = Arc::new(Mutex::new((Summaries::new(), Vec::new())));
    let shared = outcome.clone();
    on_workers(workers, move |worker| {
        let (mut batches, mut updates, mut requests) = (InputHandle::new(), InputHandle::new(), InputHandle::new());
        let (own, shared) = (shape.clone(), shared.clone());
        worker.dataflow::<u64, _, _>(|scope| {
            let batches = batches.to_stream(scope).container::<Vec<GroupBatch>>();
            let tables = vec![(String::new(), own.clone())];
            let (_, listings) = batches.summarize_groups(tables, updates.to_stream(scope), requests.to_stream(scope));
            listings.with_epoch::<()>("Collect", move |&day, listing, _| match listing {
                GroupListing::Entries(entries) => shared.lock().unwrap().1.push(entries),
                GroupListing::Table(GroupTable { groups, running, .. }) => {
                    let words = running.chunks(own.width()).zip(groups.in_use.chunks(own.width()));
                    let rows = groups.keys.iter().zip(words).map(|(key, (running, in_use))| {
                        let running = own.summary(running);
                        let key = key.map(|key| String::from_utf8(key.to_vec()).unwrap());
                        (key, running.rows(), running.median(0), running.sum(0), own.summary(in_use).median(0))
                    });
                    shared.lock().unwrap().0.insert(day, rows.collect());
                }
                _ => {}
            });
        });
        restored.iter().filter(|_| worker.index() == 0).for_each(|entries| updates.send(entries.clone()));
        for (day, rows) in (1..).zip(&days) {
            for (key, value) in rows.iter().skip(worker.index()).step_by(workers) {
                let terms = Terms::of(&shape, 1, &[0], &[Measure::Whole(vec![Some(*value)])], &[]);
                let groups =
                    GroupEntries { keys: [key.clone()].into_iter().collect(), terms, ..GroupEntries::default() };
                batches.send(GroupBatch { tag: Tag::default(), groups, codes: vec![0] });
            }
            let mut request = ListRequest::default();
            request.pages = true;
            request.changes = true;
            requests.send(request);
            batches.advance_to(day);
            updates.advance_to(day);
            requests.advance_to(day);
        }
    });
    std::mem::take(&mut outcome.lock().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 32, ..Default::default() })]

    #[test]
    fn groups_match_a_recount_and_their_changes_restore_them(
        days in vec(vec((proptest::option::of("[a-c]"), -5..5i64), 0..12), 1..7),
        workers in 1..4usize,
    ) {
        let expected = groups_twin(&days);
        let (found, changes) = summarize(days, Vec::new(), workers);
        prop_assert_eq!(&found, &expected);
        let (restored, _) = summarize(vec![Vec::new()], changes, 4 - workers);
        prop_assert_eq!(restored.values().last(), expected.values().last());
    }
}
