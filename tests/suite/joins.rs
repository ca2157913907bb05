//! `join_external`.

use crate::project::Project;
use crate::tables::{ints, lists, text, typed};

fn shops(steps: &str) -> Project {
    let project = Project::with_steps(steps);
    project.write(
        "shops",
        &[("id", typed("Int32", "1 2 - -")), ("city", text("Oslo Rome x y")), ("tags", lists("a,b . a a"))],
    );
    project.write("data/a", &[("shop", ints([Some(2), None, Some(9), Some(1)]))]);
    project
}

#[test]
fn null_and_unknown_keys_match_nothing() {
    let project = shops("join_external: {path: shops.parquet, on: shop, on_ext: id}, categorify: {columns: tags}");
    project.run("");
    assert_eq!(
        ["id", "city", "tags"].map(|name| project.train().column(name)),
        ["2 - - 1", "Rome - - Oslo", "[] [] [] [3,4]"]
    );

    let project = shops("join_external: {path: shops.parquet, on: shop, on_ext: id, how: inner, columns_ext: [city]}");
    project.run("");
    assert_eq!([project.train().names(), project.train().column("city")], ["shop city", "Rome Oslo"]);
}

#[test]
fn a_changed_table_applies_to_later_commits_and_travels_with_the_dataset() {
    let project = shops("join_external: {path: shops.parquet, on: shop, on_ext: id, columns_ext: city}");
    project.run("");
    project.write("shops", &[("id", ints([1])), ("city", text("Bergen"))]);
    assert_eq!(project.run("")["version"], 2);
    assert_eq!(project.run("")["committed"], false);
    project.write("data/b", &[("shop", ints([1]))]);
    project.run("");
    assert_eq!(project.train().column("city"), "Rome - - Oslo Bergen");
    project.remove("shops");
    project.result("transform out data/a.parquet -o encoded");
    assert_eq!(project.table("encoded/part-00000").column("city"), "- - - Bergen");
}

#[test]
fn an_unusable_table_is_named() {
    let project = shops("join_external: {path: shops.parquet, on: shop, on_ext: id}");
    project.write("shops", &[("id", ints([1, 7, 7]))]);
    project.refuses("", 1, &["shops.parquet", "`7`", "repeated"]);
    project.write("shops", &[("id", text("one"))]);
    project.refuses("", 2, &["shops.parquet", "string", "int64"]);
    project.write("shops", &[("id", ints([1])), ("shop", ints([1]))]);
    project.refuses("", 2, &["`shop`", "columns_ext"]);
    project.remove("shops");
    project.refuses("", 2, &["shops.parquet", "line 3"]);
}

#[test]
fn rows_are_counted_with_the_table_that_they_are_written_with() {
    let project =
        shops("join_external: {path: shops.parquet, on: shop, on_ext: id, how: inner}, categorify: {columns: city}");
    project.result("fit pipeline.yaml");
    project
        .write("shops", &[("id", typed("Int32", "1 2 9")), ("city", text("Oslo Bern Bern")), ("tags", lists("a a a"))]);
    project.run("");
    assert_eq!([project.vocabulary("city"), project.train().column("city")], ["Oslo:1 Rome:0 Bern:2", "5 5 3"]);
    assert_eq!(project.json("stats")["splits"]["train"]["rows"], 3);
}
