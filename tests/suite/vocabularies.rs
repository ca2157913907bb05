//! Combos, shared tables and given vocabularies.

use crate::project::{CATEGORIFY, Project, pipeline};
use crate::tables::{ints, text, typed};

#[test]
fn a_combo_replaces_its_columns_and_sorts_null_first() {
    let project = Project::with_steps("categorify: {columns: [a, [a, b]], encode_type: combo}");
    project.write("data/a", &[("b", typed("Int32", "10 9 - 9 -")), ("a", text("x x x - -")), ("z", ints(0..5))]);
    project.run("");
    assert_eq!([project.train().names(), project.train().column("a_b")], ["a a_b z", "6 5 4 3 1"]);
    let values = project.table("out/categories/unique.a_b");
    assert_eq!([values.names(), values.column("a"), values.column("b")], ["a b a_b_size", "- x x x", "9 - 9 10"]);
    let columns = &project.json("manifest")["columns"];
    assert_eq!([&columns["a"]["cardinality"], &columns["a_b"]["cardinality"]], [4, 7]);
}

#[test]
fn a_single_table_has_ranges_that_never_move() {
    let project = Project::with_steps("categorify: {columns: [a, b, c], single_table: true, max_size: {b: 6}}");
    let write = |name, words| project.write(name, &["a", "b", "c"].map(|column| (column, text(words))));
    write("data/1", "x y -");
    project.run("");
    write("data/2", "z z y");
    project.run("");
    assert_eq!(
        ["a", "b", "c"].map(|name| project.train().column(name)),
        ["3 4 1 2 2 4", "8 9 6 10 10 9", "14 15 12 13 13 15"]
    );
    let about = &project.json("manifest")["columns"]["b"];
    assert_eq!([&about["offset"], &about["cardinality"]], [5, 16]);
    project.run("--rebuild");
    let remap = project.table("out/categories/remap.c");
    assert_eq!([remap.column("old_id"), remap.column("new_id")], ["14 15", "17 15"]);
}

#[test]
fn given_ids_stay_and_others_are_appended_only_if_asked() {
    let steps = |extend| {
        format!("categorify: {{columns: c, vocabs: {{c: [z, 007, unseen]}}, num_buckets: 2, extend: {extend}}}")
    };
    let project = Project::with_steps(&steps(false));
    project.write_words("data/a", 0, "007 new new z");
    project.run("");
    assert_eq!(project.vocabulary("c"), "z:1 007:1 unseen:0");
    project.edit(&pipeline("data/", &steps(true), "shuffle: false"));
    for flags in ["", "--rebuild"] {
        project.run(flags);
        assert_eq!([project.vocabulary("c"), project.train().column("c")], ["z:1 007:1 unseen:0 new:2", "5 7 7 4"]);
    }
}

#[test]
fn a_vocabulary_file_is_checked_against_its_offset() {
    let first = Project::with_steps("categorify: {columns: c, num_buckets: 3}");
    first.write("data/a", &[("c", ints([8, 8, 2]))]);
    first.run("");
    let file = first.path("out/categories/unique.c.parquet");
    let steps =
        |buckets| format!("categorify: {{columns: c, vocabs: {{c: '{}'}}, num_buckets: {buckets}}}", file.display());
    let second = Project::with_steps(&steps(1));
    second.write("data/a", &[("c", typed("Int16", "2 2 8"))]);
    second.refuses("", 2, &["start at 5", "set `num_buckets` to 3"]);
    second.edit(&pipeline("data/", &steps(3), "shuffle: false"));
    second.run("");
    assert_eq!(second.train().column("c"), "6 6 5");
}

#[test]
fn a_given_vocabulary_has_each_value_once() {
    for (values, words) in [("[1, 2, 1]", "repeated"), ("[1, null]", "is null"), ("[1.5]", "`1.5`")] {
        let project = Project::with_steps(&format!("categorify: {{columns: c, vocabs: {{c: {values}}}}}"));
        project.write("data/a", &[("c", ints([1]))]);
        project.refuses("", 2, &["`c`", words]);
    }
}

#[test]
fn a_column_keeps_the_meaning_of_its_ids() {
    for steps in ["categorify: {columns: [[c, d]]}", "hash_bucket: {columns: c, num_buckets: 9}"] {
        let project = Project::with_steps(CATEGORIFY);
        project.write("data/a", &[("c", text("a")), ("d", text("b"))]);
        project.run("");
        project.edit(&pipeline("data/", steps, ""));
        project.refuses("", 2, &["`c`", "--rebuild"]);
    }
}
