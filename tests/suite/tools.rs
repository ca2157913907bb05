//! `init`, `inspect`, `validate` and `regenerate`.

use serde_json::json;

use crate::project::{Project, assert_mentions};
use crate::tables::{Table, floats, ints, json, text};

fn two_files() -> Project {
    let project = Project::new("");
    project.write("data/1", &[("row", ints(0..600)), ("x", floats([0.5; 600]))]);
    project.write("data/2", &[("row", ints(600..1000)), ("x", floats([0.5; 400]))]);
    project
}

#[test]
fn init_prints_a_pipeline_that_runs() {
    let project = Project::new("");
    let text = "userId;on;odd: [name]*;genres;views;label\n1;a;1,5;x|y;1;0\n2;b;2,5;y;;1\n";
    ["train", "test"].into_iter().for_each(|split| project.put(&format!("data/{split}.csv"), text));
    project.edit(&project.expect("init data", 0).0);
    assert_eq!(project.result("init data")["pipeline"], project.expect("init data --quiet", 0).0);
    assert!(project.result("completions bash")["script"].as_str().unwrap().contains("parquet-to-binary"));
    project.run("");
    let (roles, names) = (project.json("test/_metadata"), |role: &serde_json::Value| {
        role.as_array().unwrap().iter().map(|column| column["col_name"].clone()).collect::<Vec<_>>()
    });
    assert_eq!(names(&roles["cats"]), ["userId", "on", "genres"]);
    assert_eq!(names(&roles["conts"]), ["odd: [name]*", "views"]);
    assert_eq!(names(&roles["labels"]), ["label"]);
}

#[test]
fn inspect_counts() {
    let found = two_files().result("inspect data");
    assert_eq!([&found["rows"], &found["row_groups"], &found["files"][1]["rows"]], [1000, 6, 400]);
    assert_eq!(found["columns"][1]["type"], "float64");
}

#[test]
fn validate_names_each_problem_and_writes_the_summary() {
    let project = two_files();
    assert_mentions(&project.expect("validate data", 1).0, &["_metadata", "missing"]);
    project.expect("validate data --add-metadata-file", 0);
    project.expect("validate data", 0);
    assert_mentions(
        &project.expect("validate data --row-group-max-size 1KiB --file-min-size 1MiB", 1).0,
        &["row group", "small"],
    );
    project.write("data/3", &[("row", text("a"))]);
    project.put("data/4.parquet", "PAR1");
    let said = project.expect("validate data --add-metadata-file", 1).0;
    assert_mentions(
        &said,
        &["3.parquet: column `row` is string", "3.parquet: column `x` is missing", "4.parquet", "stale"],
    );
}

#[test]
fn regenerate_keeps_the_rows_in_order_within_the_sizes() {
    let project = two_files();
    project.result("regenerate data -o even --file-size 2000 --part-size 1000 --columns row --labels row");
    let parts = (0..4).map(|part| project.path(&format!("even/part-0000{part}.parquet")));
    assert!(Table::read(parts).ints("row").into_iter().eq(0..1000));
    assert_eq!(project.result("inspect even")["row_groups"], 8);
    assert_eq!(json(&project.path("even/_metadata.json"))["labels"], json!([{"col_name": "row", "index": 0}]));
    project.expect("validate even", 0);
    assert_mentions(&project.expect("regenerate data -o even", 1).1, &["another folder"]);
    assert_mentions(&project.expect("regenerate data -o data/inside", 2).1, &["outside"]);
    assert_mentions(&project.expect("regenerate data -o other --cats rwo", 2).1, &["did you mean `row`"]);
}

#[test]
fn a_summary_with_other_statistics_is_stale() {
    let project = Project::new("");
    project.write("data/a", &[("x", ints([1, 2]))]);
    project.expect("validate data --add-metadata-file", 0);
    project.expect("validate data", 0);
    project.write("data/a", &[("x", ints([8, 9]))]);
    assert_mentions(&project.expect("validate data", 1).0, &["stale", "a.parquet"]);
}

#[test]
fn regenerate_neither_drops_an_index_in_silence_nor_takes_in_a_readme() {
    let project = Project::new("");
    project.write("data/a", &[("x", ints([1])), ("__index_level_0__", text("id"))]);
    assert_mentions(&project.expect("regenerate data -o first", 0).1, &["__index_level_0__", "--columns"]);
    project.expect("regenerate data -o second --columns x,__index_level_0__", 0);
    assert_eq!(project.table("second/part-00000").column("__index_level_0__"), "id");
    project.put("data/README.md", "# Data\nOf all days\n");
    assert_mentions(&project.expect("regenerate data -o third", 1).1, &["README.md", "glob"]);
}
