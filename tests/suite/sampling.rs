//! Random splits, `sample`, and quantiles.

use std::collections::BTreeSet;

use serde_json::json;
use shardmill::{Encoder, Value};

use crate::project::{Project, pipeline};
use crate::tables::{floats, ints};

const ROWS: i64 = 20_000;

/// Sorted by `label`, which is 1 in the last tenth. Each `user` has ten rows.
fn write_sorted(project: &Project, name: &str, first: i64) {
    let rows = || first..first + ROWS;
    let labels = (0..ROWS).map(|row| i64::from(row >= ROWS * 9 / 10));
    project.write(name, &[("row", ints(rows())), ("label", ints(labels)), ("user", ints(rows().map(|row| row / 10)))]);
}

#[track_caller]
fn assert_about(found: usize, expected: usize) {
    assert!(found.abs_diff(expected) * 10 < expected, "{found} is not about {expected}");
}

fn split_by(options: &str, steps: &str) -> Project {
    let split = format!("data/, split: {{fractions: {{train: 0.8, test: 0.2}}, {options}}}");
    let project = Project::new(&pipeline(&split, steps, "shuffle: false"));
    write_sorted(&project, "data/0", 0);
    project
}

#[test]
fn a_seed_splits_rows_at_random_and_for_good() {
    let project = split_by("seed: 1", "");
    assert!(!project.expect("run pipeline.yaml --workers 1", 0).1.contains("warning"));
    let test = project.split("test");
    assert_about(test.len(), 4_000);
    assert_about(test.ints("label").iter().sum::<i64>() as usize, 400);
    assert_eq!(test.len() + project.train().len(), ROWS as usize);

    write_sorted(&project, "data/1", ROWS);
    project.run("--workers 3 --reshuffle");
    let (old, new): (Vec<i64>, Vec<i64>) = project.split("test").sorted("row").iter().partition(|&&row| row < ROWS);
    assert_eq!(old, test.sorted("row"));
    assert_about(new.iter().filter(|row| old.binary_search(&(**row - ROWS)).is_ok()).count(), 800);

    let other = split_by("seed: 2", "");
    other.run("");
    assert_about(other.split("test").ints("row").iter().filter(|row| old.binary_search(row).is_ok()).count(), 800);
}

#[test]
fn a_seed_beside_a_key_deals_the_keys_anew() {
    let users = |options: &str| {
        let project = split_by(options, "");
        project.run("");
        let users: BTreeSet<i64> = project.split("test").ints("user").into_iter().collect();
        assert_eq!(users.len() * 10, project.split("test").len());
        users
    };
    assert_ne!(users("key: user, seed: 1"), users("key: user"));
}

#[test]
fn a_file_that_gets_another_name_is_split_as_in_a_fresh_run() {
    let with_path =
        |path: &str| pipeline(&format!("{path}, split: {{seed: 0, fractions: {{train: 0.5, test: 0.5}}}}"), "", "");
    let project = Project::new(&with_path("data/a/"));
    write_sorted(&project, "data/a/0", 0);
    project.run("");
    project.edit(&with_path("data/"));
    project.warns(&["0.parquet has another name"]);
    let rows = project.train().sorted("row");
    assert_eq!(project.run("")["committed"], false);
    project.run("--rebuild");
    assert_eq!(project.train().sorted("row"), rows);
}

#[test]
fn a_split_by_position_is_warned_of() {
    split_by("", "").warns(&["`split` of `train`", "neither `key` nor `seed`", "first rows"]);
}

#[test]
fn a_sample_thins_the_rows_that_match_and_weighs_them() {
    let project = Project::with_steps("sample: {fraction: 0.25, where: label = 0, seed: 3, weight: w}");
    write_sorted(&project, "data/0", 0);
    project.run("--workers 1");
    let rows = project.train();
    let count = |label: i64, weight: f64| {
        rows.ints("label").into_iter().zip(rows.floats("w")).filter(|own| *own == (label, Some(weight))).count()
    };
    assert_eq!(count(1, 1.0), 2_000);
    assert_about(count(0, 4.0), 4_500);
    assert_eq!(count(1, 1.0) + count(0, 4.0), rows.len());
    project.run("--workers 3 --rebuild");
    assert_eq!(project.train().ints("row"), rows.ints("row"));

    let encoding = Encoder::open(project.path("out"), None).unwrap().current();
    let weight = |label: i128| encoding.encode([("label", Value::Int(label))]).unwrap().pop().unwrap();
    assert_eq!([weight(0), weight(1)], [4.0.into(), 1.0.into()]);

    project.edit(&pipeline("data/", "sample: {fraction: 0.25, where: label = 0, weight: w}", "labels: label"));
    project.run("");
    let encoding = Encoder::open(project.path("out"), None).unwrap().current();
    let unlabelled = encoding.rows_of([("row", &[Value::Int(1), Value::Int(2)][..])]).unwrap();
    assert_eq!(encoding.transform(&unlabelled).unwrap().num_rows(), 2);
}

#[test]
fn samples_and_splits_with_one_seed_are_independent() {
    for (split, sample) in [("seed: 0", ""), ("key: row", "key: row"), ("key: row, seed: 0", "key: row")] {
        let project = split_by(split, &format!("sample: {{fraction: 0.5, {sample}}}, sample: {{fraction: 0.5}}"));
        project.run("");
        assert_about(project.train().len(), 4_000);
        assert_about(project.split("test").len(), 1_000);
    }
}

#[test]
fn a_sample_by_key_keeps_all_rows_of_a_key_in_any_file() {
    let project = Project::with_steps("sample: {fraction: 0.5, key: user}");
    write_sorted(&project, "data/0", 0);
    write_sorted(&project, "data/1", 0);
    project.run("");
    let users: BTreeSet<i64> = project.train().ints("user").into_iter().collect();
    assert_about(users.len(), 1_000);
    assert_eq!(project.train().len(), 20 * users.len());
}

#[test]
fn wrong_options_are_refused() {
    for (steps, words) in [
        ("sample: {fraction: 0}", "above 0 and up to 1"),
        ("sample: {fraction: 25}", "above 0 and up to 1"),
        ("sample: {fraction: 0.5, weight: label}", "there is one already"),
        ("bucketize: {columns: row, quantiles: 1}", "from 2 to 4,096"),
        ("bucketize: {columns: row, quantiles: 2, boundaries: 1}", "either `boundaries` or `quantiles`"),
    ] {
        let project = Project::with_steps(steps);
        write_sorted(&project, "data/0", 0);
        project.refuses("", 2, &[words]);
    }
}

fn boundaries(project: &Project) -> serde_json::Value {
    project.json("stats")["splits"]["train"]["columns"]["x"]["in_use"]["boundaries"].clone()
}

#[test]
fn quantiles_stay_until_a_refit_which_forgets_the_files_that_have_gone() {
    let project = Project::with_steps("bucketize: {columns: x, quantiles: 4}");
    project.write(
        "data/0",
        &[("x", floats((0..8).map(|value| Some(f64::from(value))).chain([None, Some(f64::INFINITY)])))],
    );
    project.run("");
    assert_eq!(project.train().column("x"), "0 0 1 1 2 2 3 3 - 3");
    project.write("data/1", &[("x", floats([100.0, 200.0, 300.0, 400.0]))]);
    project.run("");
    assert_eq!(boundaries(&project), json!([2.0, 4.0, 6.0]));
    project.remove("data/0");
    project.run("--refit --drop-missing");
    assert_eq!(boundaries(&project), json!([200.0, 300.0, 400.0]));
    assert_eq!(project.train().ints("x"), [0, 1, 2, 3]);
}

#[test]
fn quantiles_are_even_at_any_scale_and_set_a_common_value_apart() {
    let shapes: [fn(f64) -> f64; 5] = [
        |share| share - 0.5,
        |share| if share == 0.0 { 0.0 } else { 1.7e9 + 1e3 * share },
        |share| (40.0 * share).exp(),
        |share| 1.7e9 + 1e4 * share,
        |share| -59.9 - share / 100.0,
    ];
    for shape in shapes {
        let project = Project::with_steps("bucketize: {columns: x, quantiles: 10}");
        project.write("data/0", &[("x", floats((0..ROWS).map(|row| shape(row as f64 / ROWS as f64))))]);
        project.run("");
        let buckets = project.train().sorted("x");
        let sizes: Vec<usize> = buckets.chunk_by(i64::eq).map(<[i64]>::len).collect();
        assert!(sizes.len() == 10 && sizes.iter().all(|size| size.abs_diff(2_000) <= 5), "{sizes:?}");
    }
    let project = Project::with_steps("bucketize: {columns: x, quantiles: 4}");
    project.write("data/0", &[("x", ints([0, 0, 0, 0, 0, 0, 0, 0, 0, 5]))]);
    project.run("");
    assert_eq!(project.train().column("x"), "1 1 1 1 1 1 1 1 1 3");
}
