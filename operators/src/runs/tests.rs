use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardmill_kernels::Keys;

use super::*;

type Key = Option<Vec<u8>>;
type Model = BTreeMap<Key, i64>;

/// One file, which is read as a real one is.
#[derive(Default)]
struct File(Rc<RefCell<Vec<u8>>>);

impl RunFiles for File {
    fn append(&self, content: Vec<u8>) -> Result<Home, Failure> {
        let offset = self.0.borrow().len() as u64;
        self.0.borrow_mut().extend(content);
        Ok(Home::File(String::new(), offset))
    }

    fn open(&self, piece: &Piece) -> Result<ReadRange, Failure> {
        let file = self.0.clone();
        let start = piece.offset;
        Ok(Box::new(move |offset, buffer| {
            buffer.copy_from_slice(&file.borrow()[(start + offset) as usize..][..buffer.len()]);
            Ok(())
        }))
    }

    fn damaged(&self, _: &Piece) -> Failure {
        "damaged".into()
    }
}

fn sorted(model: &Model, order: Order) -> Records<Count> {
    let keys: Keys = model.keys().cloned().collect();
    let keys = keys.take(&order.sort(&keys));
    let records = keys.iter().map(|key| Count { count: model[&key.map(<[u8]>::to_vec)], id: 0 }).collect();
    Records { keys, records }
}

fn write(file: &Rc<File>, model: &Model, order: Order) -> Run {
    let mut writer = RunWriter::new(file.clone(), order);
    writer.extend(&sorted(model, order)).unwrap();
    Run { commit: 0, pieces: writer.finish().unwrap() }
}

fn read(file: &Rc<File>, runs: &[Run], order: Order) -> Result<Vec<(Key, i64)>, Failure> {
    let mut all = Vec::new();
    for part in scan::<Count>(file.clone(), runs, order, 0..=u32::MAX) {
        let Records { keys, records } = part?;
        all.extend(keys.iter().zip(records).map(|(key, record)| (key.map(<[u8]>::to_vec), record.count)));
    }
    Ok(all)
}

fn check(models: &[Model], workers: usize, order: Order) {
    let file = Rc::<File>::default();
    let runs: Vec<Run> = models.iter().map(|model| write(&file, model, order)).collect();
    let mut total = Model::from([(Some(b"absent".to_vec()), 0)]);
    models.iter().flatten().for_each(|(key, count)| *total.entry(key.clone()).or_default() += count);
    let expected = sorted(&total, order);
    let shares = (0..workers).flat_map(|part| merged::<Count>(file.clone(), &runs, order, share(part, workers)));
    let one = [Run { commit: 0, pieces: shares.flat_map(Result::unwrap).collect() }];
    if order == Order::Hash {
        assert_eq!(probe::<Count>(&*file, &runs, &expected.keys).unwrap(), expected.records);
        assert_eq!(probe::<Count>(&*file, &one, &expected.keys).unwrap(), expected.records);
    }
    let left = expected.keys.iter().zip(&expected.records).filter(|(_, record)| record.count != 0);
    let left: Vec<_> = left.map(|(key, record)| (key.map(<[u8]>::to_vec), record.count)).collect();
    assert!(read(&file, &one, order).unwrap() == left);
    assert!(order == Order::Hash || left.is_sorted());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn probes_and_merges_match_a_map(
        models in vec(btree_map(proptest::option::of("(a{130})?[ab]{0,6}".prop_map(String::into_bytes)), -2..3i64, 0..90), 0..5),
        workers in 1..6usize,
    ) {
        check(&models, workers, Order::Hash);
        check(&models, workers, Order::Key);
    }
}

/// In the order of keys, these all have one place, so that place lies in several pieces.
#[test]
fn a_run_may_have_many_pieces() {
    let model: Model = (0..1500).map(|index| (Some(format!("{index:9000}").into_bytes()), index + 1)).collect();
    assert!(write(&Rc::default(), &model, Order::Hash).pieces.len() > 2);
    for order in [Order::Hash, Order::Key] {
        check(&[model.clone(), model.iter().step_by(3).map(|(key, count)| (key.clone(), -count)).collect()], 2, order);
    }
}

#[test]
fn every_changed_byte_is_found() {
    let file = Rc::<File>::default();
    let model: Model = (0..40).map(|index| (Some(vec![index]), 1)).collect();
    let runs = [write(&file, &model, Order::Hash)];
    let keys = sorted(&model, Order::Hash).keys;
    for at in 0..runs[0].bytes() as usize {
        file.0.borrow_mut()[at] ^= 4;
        assert!(read(&file, &runs, Order::Hash).is_err(), "{at}");
        assert!(probe::<Count>(&*file, &runs, &keys).is_err(), "{at}");
        file.0.borrow_mut()[at] ^= 4;
    }
}

#[test]
fn shares_are_those_that_keys_are_sent_to() {
    let keys = Keys::from_words(0..2000);
    for parts in 1..8 {
        for (part, indices) in keys.partition(parts, |_| true).into_iter().enumerate() {
            assert!(indices.iter().all(|&index| share(part, parts).contains(&keys.stable_hash(index as usize))));
            let owner_of = |hash: u32| ((u64::from(hash) * parts as u64) >> 32) as usize;
            assert_eq!([*share(part, parts).start(), *share(part, parts).end()].map(owner_of), [part; 2]);
        }
    }
}

#[test]
fn runs_stay_few_and_a_large_one_is_left_alone() {
    let mut sizes = vec![1 << 40];
    let mut written = 0;
    for _ in 0..10_000 {
        if let Some(first) = due_for_merging(&sizes) {
            let merged = sizes.drain(first..).sum();
            written += merged;
            sizes.push(merged);
        }
        sizes.push(1 << 20);
        assert!(sizes.len() <= 16 && sizes[0] == 1 << 40, "{sizes:?}");
    }
    assert!(written >> 20 < 14 * 10_000);
}
