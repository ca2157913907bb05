//! One case for each step. A case is the `steps` of a pipeline, over the columns that `step_harness` describes.

use crate::extended;
use crate::step_harness::check;

macro_rules! cases {
    ($($name:ident: $steps:literal,)*) => {
        const ALL: &[&str] = &[$($steps),*];
        $(
            #[test]
            fn $name() {
                check($steps);
            }
        )*
    };
}

cases! {
    bucketize: "bucketize: {columns: x, boundaries: [-2, 0, 3]}",
    bucketize_quantiles: "bucketize: {columns: [x, n], quantiles: 4}",
    cast: "cast: {columns: n, dtype: string}",
    categorify: "categorify: {columns: [c, tags], freq_threshold: 2}",
    categorify_combos: "categorify: {columns: [[c, n]], encode_type: combo, max_size: 20, num_buckets: 3}",
    clip_and_log: "clip: {columns: x, min: 0}, log: {columns: x}",
    derive: "derive: {z: 'case when n > 1 then x / n else len(tags) end', c: upper(c) || n, one: 1}, categorify: {columns: c}",
    dropna: "dropna: {columns: [c, x]}",
    fill_median: "fill_median: {columns: x, add_binary_cols: true}",
    fill_missing: "fill_missing: {columns: [x, n], value: 7}",
    filter: "filter: {where: [[n, '<', 5]]}",
    filter_in_sql: "filter: {where: n < 5 or c is null}",
    hashing: "hashed_cross: {columns: [c, n], num_buckets: 50}, hash_bucket: {columns: tags, num_buckets: 9}",
    history: "history: {key: c, time: n, order: y, features: {seen: {stat: count, window: 3}, spent: {stat: sum, of: x}, recent: {stat: list, of: row, last: 4, where: y = 1}}}",
    history_of_other_events: "history: {key: c, time: x, events: data/, inclusive: true, features: {latest: {stat: last, of: tags, delay: 1}}}",
    join_external: "join_external: {path: table.csv, on: c, how: inner}",
    join_groupby: "join_groupby: {columns: c, cont_cols: x, stats: [count, mean, std, min]}",
    list_slice: "list_slice: {columns: tags, start: -1}",
    naming: "copy: {columns: x, name: z}, rename: {columns: n, postfix: _new}, drop: {columns: c}",
    normalize: "normalize: {columns: x}, normalize_min_max: {columns: n}",
    given_statistics: "normalize: {columns: x, fitted: {mean: 1, std: 2}}, fill_median: {columns: n, fitted: 3}",
    sample: "sample: {fraction: 0.5, where: y = 0, key: row, weight: w}, normalize: {columns: x}",
    sequence: "categorify: {columns: tags}, sequence: {key: row, time: y, columns: [c, tags, x], core: {c: 2, n: 4}}",
    split_text: "split_text: {columns: words, separator: '|'}",
    target_encode: "target_encode: {columns: c, target: y, kfold: 3}",
    value_count: "value_count: {columns: tags}",
    example_ratio: "ratio: {of: x, to: n}",
    example_center: "center: {columns: [x, n], by: c}",
    all_of_the_builder: "profile: {of: n, by: c, limit: table.csv}",
}

#[test]
fn every_step_has_a_case() {
    let registry = format!("{:?}", extended::registry());
    let (_, names) = registry.split_once("steps: [").unwrap();
    let names: Vec<&str> = names[..names.find(']').unwrap()].split(", ").map(|name| name.trim_matches('"')).collect();
    assert!(names.contains(&"categorify"));
    for name in names {
        assert!(ALL.iter().any(|steps| format!(" {steps}").contains(&format!(" {name}: {{"))), "`{name}` has no case");
    }
}
