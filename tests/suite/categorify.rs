//! Which id each value gets.

use crate::project::{CATEGORIFY, Project, assert_mentions};
use crate::tables::{ints, lists, text, typed};

#[test]
fn ids_go_by_count_and_then_by_bytes() {
    let project = Project::with_steps(CATEGORIFY);
    project.write_words("data/a", 0, "é b - Z b a");
    project.run("");
    assert_eq!(project.vocabulary("c"), "b:2 Z:1 a:1 é:1");
    assert_eq!(project.train().column("c"), "6 3 1 4 3 5");
    assert_eq!(project.json("manifest")["columns"]["c"]["cardinality"], 7);
}

#[test]
fn a_second_run_reads_the_new_file_alone_and_appends() {
    let project = Project::with_steps(CATEGORIFY);
    project.write_words("data/a", 0, "a a b");
    project.run("");
    project.write_words("data/b", 3, "z z z z c b b");
    let second = project.run("");
    assert_eq!([&second["version"], &second["files_added"], &second["rows_read"], &second["new_ids"]], [2, 1, 7, 2]);
    assert_eq!(project.vocabulary("c"), "a:2 b:3 z:4 c:1");
    assert_eq!(project.train().column("c"), "3 3 4 5 5 5 5 6 4 4");
    let third = project.run("");
    assert_eq!([&third["version"], &third["files_added"], &third["rows_read"]], [2, 0, 0]);
}

#[test]
fn a_threshold_is_reached_across_commits_until_the_vocabulary_is_full() {
    let project = Project::with_steps("categorify: {columns: c, freq_threshold: 2, max_size: 5}");
    project.write_words("data/a", 0, "a a b c");
    project.run("");
    project.write_words("data/b", 4, "b c c d d");
    project.run("");
    assert_eq!(project.vocabulary("c"), "a:2 c:3");
    assert_eq!(project.train().column("c"), "3 3 2 2 2 4 4 2 2");
    assert_eq!(project.table("out/categories/meta.c").column("num_observed"), "0 0 4 5");
}

#[test]
fn only_fitted_splits_feed_the_vocabulary() {
    let project = Project::new(
        "inputs: {test: test/, train: train/}\nsteps: [categorify: {columns: c}]\noutput: {path: out, shuffle: false}",
    );
    project.write_words("train/a", 0, "a b b");
    project.write_words("test/a", 0, "a a a new -");
    project.run("");
    assert_eq!(project.vocabulary("c"), "b:2 a:1");
    assert_eq!(project.split("test").column("c"), "4 4 4 2 1");
}

/// The Python package `mmh3` hashes `hello` to 613153351, and the eight bytes of -7 to 2591759733.
#[test]
fn buckets_are_murmurhash3() {
    let project = Project::with_steps("categorify: {columns: [c, n], freq_threshold: 2, num_buckets: 1000}");
    project.write("data/a", &[("c", text("hello a a")), ("n", typed("Int16", "-7 1 1"))]);
    project.run("");
    assert_eq!(project.train().column("c"), "353 1002 1002");
    assert_eq!(project.train().column("n"), "735 1002 1002");
}

#[test]
fn large_integers_stay_apart_beside_nulls() {
    let project = Project::with_steps(CATEGORIFY);
    project.write("data/a", &[("c", ints([Some((1 << 60) + 1), None, Some(1 << 60), Some(-1)]))]);
    project.run("");
    assert_eq!(project.train().column("c"), "5 1 4 3");
}

#[test]
fn a_list_shares_a_vocabulary_with_a_scalar() {
    let project = Project::with_steps("categorify: {columns: [[c, l]], dtype: int16}");
    project.write("data/a", &[("c", text("a b - b")), ("l", lists("c,c,- null . c,a"))]);
    project.run("");
    assert_eq!(project.vocabulary("c_l"), "c:3 a:2 b:2");
    assert_eq!(project.train().column("l"), "[3,3,1] [] [] [3,4]");
    assert_eq!(project.train().data_type("c"), "Int16");
}

#[test]
fn ids_never_wrap() {
    let project = Project::with_steps("categorify: {columns: c, dtype: int8}");
    project.write("data/a", &[("c", ints(0..125))]);
    project.run("");
    project.write("data/b", &[("c", ints([125]))]);
    project.refuses("", 2, &["`c`", "128", "int8"]);
}

#[test]
fn an_empty_file_and_an_all_null_column_are_ordinary() {
    let project = Project::with_steps(CATEGORIFY);
    project.write("data/a", &[("c", text(""))]);
    project.write("data/b", &[("c", arrow_array::new_null_array(&arrow_schema::DataType::Null, 2))]);
    project.run("");
    project.write("data/c", &[("c", text("x"))]);
    project.run("");
    assert_eq!(project.train().column("c"), "1 1 3");
}

#[test]
fn the_demo_moves_no_id() {
    assert_mentions(&Project::new("").expect("demo shown", 0).0, &["No id moved", "version 2"]);
}
