use std::collections::{BTreeSet, VecDeque};

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::fields::{Fields, push_field, push_number, push_word, real_word};
use super::sum::Sum;
use super::*;
use crate::testing::seeded;

const STATS: [Stat; 8] =
    [Stat::Count, Stat::Sum, Stat::Mean, Stat::Min, Stat::Max, Stat::Distinct, Stat::Last, Stat::List];

/// Its time, its value, and whether it meets the condition.
type Event = (i64, Option<i64>, bool);

fn feature() -> impl Strategy<Value = Feature> {
    (select(&STATS[..]), -1..4i64, option::of(1..6i64), option::of(1..4usize), any::<bool>()).prop_map(
        |(stat, delay, length, last, has_condition)| Feature {
            stat,
            of: Some(0),
            condition: has_condition.then_some(1),
            window: Window::Whole { delay, reach: length.map(|length| delay + length) },
            last,
        },
    )
}

fn push_value(bytes: &mut Vec<u8>, value: Option<i64>) {
    match value {
        Some(value) => push_word(bytes, value as u64),
        None => push_field(bytes, None),
    }
}

/// The plain twin: it looks at every event for each row.
fn answer_plainly(feature: &Feature, events: &[Event], time: i64, bytes: &mut Vec<u8>) {
    let seen = |event: &&Event| feature.window.at(time).contains(&event.0) && (event.2 || feature.condition.is_none());
    let all: Vec<Option<i64>> = events.iter().filter(seen).map(|event| event.1).collect();
    let all = &all[all.len().saturating_sub(feature.last.unwrap_or(usize::MAX))..];
    let values = || all.iter().flatten().copied();
    let sum = values().reduce(|sum, value| sum + value);
    let result = match feature.stat {
        Stat::Count => Some(values().count() as i64),
        Stat::Sum => sum,
        Stat::Mean => sum.map(|sum| real_word(sum as f64 / values().count() as f64) as i64),
        Stat::Min => values().min(),
        Stat::Max => values().max(),
        Stat::Distinct => Some(values().collect::<BTreeSet<_>>().len() as i64),
        Stat::Last => values().next_back(),
        Stat::List => {
            push_number(bytes, all.len() as u64);
            return all.iter().for_each(|&value| push_value(bytes, value));
        }
    };
    push_value(bytes, result);
}

fn push(sweep: &mut Sweep<VecDeque<Item>>, &(time, value, is_met): &Event) {
    let mut bytes = Vec::new();
    push_value(&mut bytes, value);
    push_value(&mut bytes, is_met.then_some(0));
    sweep.push(time, &bytes);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

    #[test]
    fn a_sweep_matches_its_twin_with_or_without_saved_totals(
        features in vec(feature(), 1..5),
        mut events in vec((0..20i64, option::weighted(0.8, -3..4i64), any::<bool>()), 0..40),
        mut times in vec(0..25i64, 0..12),
        saved_until in option::of(0..20i64),
    ) {
        events.sort_by_key(|event| event.0);
        times.sort_unstable();
        let spec = Spec { columns: vec![Kind::Whole; 2], order: 0, features };
        let mut sweep = Sweep::new(&spec);
        if let Some(until) = saved_until {
            sweep.move_past_all();
            events.iter().filter(|event| event.0 < until).for_each(|event| push(&mut sweep, event));
            let mut saved = Vec::new();
            sweep.save(&mut saved);
            sweep.clear();
            sweep.restore(&saved, until);
            times.retain(|&time| spec.features.iter().all(|feature| feature.window.at(time).end >= until));
        }
        let mut rest = events.iter().peekable();
        for time in times {
            let end = sweep.move_to(time);
            while let Some(event) = rest.next_if(|event| event.0 < end) {
                push(&mut sweep, event);
            }
            let mut answer = Vec::new();
            let mut expected = Vec::new();
            sweep.answer(&mut answer);
            spec.features.iter().for_each(|feature| answer_plainly(feature, &events, time, &mut expected));
            prop_assert_eq!(answer, expected);
        }
    }

    // One addition of floats is rounded once, as the sum must be.
    #[test]
    fn a_sum_forgets_what_has_left_it(gone in vec(any::<f64>(), 0..6), a in any::<f64>(), b in any::<f64>(), near in -1e3..1e3) {
        for (a, b) in [(a, b), (near, near / 3.0)] {
            let mut sum = Sum::default();
            gone.iter().chain([&a, &b]).for_each(|&value| sum.add_real(value, 1));
            let mut saved = Vec::new();
            sum.save(&mut saved);
            let mut sum = Sum::restored(&mut Fields(&saved));
            gone.iter().for_each(|&value| sum.add_real(value, -1));
            prop_assert_eq!(sum.real(), Some(a + b));
        }
    }

    #[test]
    fn real_times_sort_as_floats_do(a in any::<f64>(), b in any::<f64>()) {
        prop_assert_eq!(Some(real_time(a).cmp(&real_time(b))), a.partial_cmp(&b));
    }
}

#[test]
fn a_tiny_value_decides_a_tie_and_infinities_leave_again() {
    let mut sum = Sum::default();
    [1.0, f64::EPSILON / 2.0, 1e-300].into_iter().for_each(|value| sum.add_real(value, 1));
    assert_eq!(sum.real(), Some(1.0 + f64::EPSILON));
    sum.add_real(f64::NEG_INFINITY, 1);
    assert_eq!(sum.real(), Some(f64::NEG_INFINITY));
    sum.add_real(f64::INFINITY, 1);
    assert_eq!(sum.real(), None);
    [f64::INFINITY, f64::NEG_INFINITY, 1e-300].into_iter().for_each(|value| sum.add_real(value, -1));
    assert_eq!(sum.real(), Some(1.0));
}

#[test]
fn the_stored_form_stays() {
    let mut bytes = Vec::new();
    push_word(&mut bytes, 258);
    push_word(&mut bytes, real_word(1.0));
    push_field(&mut bytes, None);
    push_field(&mut bytes, Some(b"a"));
    push_number(&mut bytes, 300);
    assert_eq!(bytes, [3, 2, 1, 3, 0x3f, 0xf0, 0, 2, b'a', 0xac, 2]);
}
