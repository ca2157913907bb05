//! One input, divided.

use crate::project::{CATEGORIFY, Project, pipeline};
use crate::tables::{ints, typed};

fn divided(split: &str) -> Project {
    Project::new(&pipeline(&format!("data/, split: {{{split}}}"), CATEGORIFY, "shuffle: false"))
}

#[test]
fn by_position_in_each_file_with_retraction() {
    let project = divided("fractions: {train: 0.75, test: 0.25}");
    project.write_words("data/a", 0, "a a b c");
    project.write_words("data/b", 4, "d d d d d d a a");
    project.run("");
    assert_eq!([project.split("test").column("row"), project.vocabulary("c")], ["3 10 11", "d:6 a:2 b:1"]);
    project.remove("data/b");
    project.run("");
    assert_eq!([project.train().column("row"), project.split("test").column("c")], ["0 1 2", "2"]);
    let stats = &project.json("stats")["splits"];
    assert_eq!(
        [
            &stats["train"]["rows"],
            &stats["test"]["rows"],
            &stats["test"]["columns"]["c"]["running"]["out_of_vocabulary"]
        ],
        [3, 1, 1]
    );
}

#[test]
fn a_key_always_lands_in_one_split() {
    let project = divided("key: row, fractions: {train: 0.8, test: 0.2}");
    project.write("data/a", &[("row", ints(0..1000)), ("c", ints(0..1000))]);
    project.run("");
    let test = project.split("test").ints("row");
    assert!((160..240).contains(&test.len()) && project.train().len() == 1000 - test.len());
    project.write("data/b", &[("row", typed("Int32", &test[0].to_string())), ("c", ints([0]))]);
    project.run("");
    assert_eq!(project.split("test").len(), test.len() + 1);
}

#[test]
fn ranges_include_their_ends_and_the_rest_is_reported() {
    let project = divided("column: c, ranges: {train: [null, 2024-01-31], test: [2024-03-01, null]}");
    project.write("data/a", &[("row", ints(0..4)), ("c", typed("Date32", "2024-01-31 2024-02-01 2024-03-01 -"))]);
    project.warns(&["2 rows", "no range"]);
    assert_eq!([project.train().column("row"), project.split("test").column("row")], ["0", "2"]);
}

#[test]
fn a_wrong_division_is_refused() {
    for (split, word) in [
        ("fractions: {train: 0.5, test: 0.2}", "add up to 0.7"),
        ("column: row, ranges: {train: [0, 5], test: [5, null]}", "overlap"),
        ("column: row, ranges: {train: [5, 0]}", "swap"),
        ("column: rwo, ranges: {train: [0, 5]}", "did you mean `row`"),
        ("column: row, ranges: {train: [soon, null]}", "`soon`"),
        ("key: row", "`fractions`"),
    ] {
        let project = divided(split);
        project.write_words("data/a", 0, "a");
        project.refuses("", 2, &["line 2", word]);
    }
}
