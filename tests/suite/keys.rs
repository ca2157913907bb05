//! `output.key`.

use md5::{Digest, Md5};

use crate::project::{Project, assert_mentions, pipeline};
use crate::readers::{ALL_FORMATS, rows_of_all_formats};
use crate::tables::{floats, ints, text, typed};

fn keyed(output: &str) -> Project {
    Project::new(&pipeline("data/", "", &format!("key: c, {output}")))
}

#[test]
fn rows_follow_the_salted_hash_on_any_number_of_workers() {
    let mut expected: Vec<i64> = (-20_000..30_000).collect();
    expected.sort_by_cached_key(|key| Md5::digest(format!("train{key}")));
    for workers in [1, 3] {
        let project = Project::new(&pipeline("data/", "drop: {columns: id}", "key: id, shards: 3"));
        for (name, keys) in [("a", -20_000..9_000), ("b", 9_000..30_000)] {
            project.write(&format!("data/{name}"), &[("id", ints(keys.clone())), ("row", ints(keys))]);
        }
        project.run(&format!("--workers {workers}"));
        assert_eq!(project.train().ints("row"), expected);
    }
}

#[test]
fn without_a_shuffle_rows_follow_the_key() {
    for (keys, expected) in [
        (typed("Int8", "10 -3 9 -128"), "-128 -3 9 10"),
        (typed("UInt64", "18446744073709551615 0 9223372036854775808"), "0 9223372036854775808 18446744073709551615"),
        (text("é b aaaaaaaab a aaaaaaaaa B"), "B a aaaaaaaaa aaaaaaaab b é"),
    ] {
        let project = keyed("shuffle: false");
        project.write("data/a", &[("c", keys)]);
        project.run("");
        assert_eq!(project.train().column("c"), expected);
    }
}

#[test]
fn keys_that_only_tfds_confuses_are_both_kept() {
    let project = keyed("duplicates: ignore");
    project.write_words("data/a", 0, "a\\b a/b");
    project.run("");
    assert_eq!(project.train().column("c"), "a/b a\\b");
}

#[test]
fn a_duplicate_or_a_null_is_named() {
    let project = keyed("");
    project.write_words("data/day_2", 0, "a twice b");
    project.write_words("data/day_10", 3, "c twice");
    project.refuses("", 1, &["duplicate", "`twice`", "day_2.parquet", "day_10.parquet", "duplicates: ignore"]);
    project.write_words("data/day_10", 3, "c -");
    project.refuses("", 1, &["day_10.parquet", "`c`", "null"]);
}

#[test]
fn a_file_gets_back_the_rows_that_it_lost_to_one_that_has_gone() {
    let project = keyed(&format!("duplicates: ignore, shuffle: false, shards: 2, {ALL_FORMATS}"));
    project.write_words("data/1", 10, "k k m");
    project.write_words("data/2", 20, "j");
    project.write_words("data/3", 30, "k j n");
    project.write_words("data/4", 40, "k");
    project.write_words("data/5", 50, "z");
    let rows = || rows_of_all_formats(&project.path("out"), "train");
    assert_eq!(project.run("")["rows_duplicate"], 4);
    assert_eq!(rows(), [20, 10, 12, 32, 50]);
    project.remove("data/1");
    let summary = project.run("");
    assert_eq!((&summary["rows_read"], &summary["files_added"]), (&5.into(), &0.into()));
    assert_eq!(rows(), [50, 20, 30, 32]);
    project.remove("data/3");
    project.run("");
    assert_eq!(rows(), [50, 20, 40]);
}

#[test]
fn folds_go_by_the_key_and_not_by_the_file() {
    let encoded = |names: [&str; 2]| {
        let project = Project::new(&pipeline("data/", "target_encode: {columns: g, target: x}", "key: id"));
        for (name, ids) in names.into_iter().zip([0..20, 20..40]) {
            let columns = [
                ("g", ints(ids.clone().map(|id| id % 2))),
                ("x", floats(ids.clone().map(|id| id as f64))),
                ("id", ints(ids)),
            ];
            project.write(&format!("data/{name}"), &columns);
        }
        project.run("");
        project.write("new", &[("g", ints([1]))]);
        assert_eq!(project.result("transform out new.parquet -o encoded")["rows_written"], 1);
        project.train().column("TE_g_x")
    };
    assert_eq!(encoded(["a", "b"]), encoded(["y", "x"]));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (output, words) in [
        ("key: cc", &["did you mean `c`"][..]),
        ("key: x", &["`x` is float64"]),
        ("key: c, shuffle: {seed: 1}", &["seed"]),
        ("key: c, splits: {train: {shuffle: {seed: 1}}}", &["seed"]),
        ("duplicates: ignore", &["add `key`"]),
    ] {
        let project = Project::new(&pipeline("data/", "", output));
        project.write("data/a", &[("c", text("a")), ("x", floats([1.0]))]);
        assert_mentions(&project.expect("run pipeline.yaml", 2).1, words);
    }
}
