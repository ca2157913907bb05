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
    let roles = project.json("test/_metadata");
    let names = |role: &serde_json::Value| {
        role.as_array().unwrap().iter().map(|column| column["col_name"].clone()).collect::<Vec<_>>()
    };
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

#[test]
fn init_runs_whatever_the_names_and_leaves_out_only_documents() {
    let names =
        ["\u{feff}a", "b\u{85}\u{7f}\n", "c:\u{a0}", "d*", "d[", "http://u:p@e?f=1", "'\"\\", "~", "", " ", "é😀"];
    let project = Project::new("");
    let columns = names.map(|name| (name, text("x y x")));
    project.write("da[t]a/1", &columns);
    project.put("da[t]a/2.pq", crate::tables::parquet(&columns));
    project.put("da[t]a/README.md", "# Data\n");
    project.edit(&project.expect("init ./da[t]a", 0).0);
    assert_eq!(project.run("")["rows_written"], 6);
    assert!(names.iter().all(|name| project.train().ints(name).len() == 6));
    assert_eq!(project.result("transform out da[t]a/1.parquet -o encoded")["rows_written"], 3);
}

#[test]
fn init_takes_values_from_every_file_that_it_counts() {
    let project = Project::new("");
    (0..12).for_each(|month| project.write(&format!("data/{month}"), &[("month", text(&format!("m{month}")))]));
    assert_mentions(&project.expect("init data", 0).0, &["from 12 of 12 files", "month: string, 12 distinct"]);
}

#[test]
fn validate_passes_what_spark_writes() {
    let project = two_files();
    project.put("data/_SUCCESS", "");
    project.put("data/.1.parquet.crc", "x");
    project.expect("validate data", 0);
    assert_mentions(&project.expect("validate ./data --add-metadata-file", 0).0, &["wrote data/_metadata"]);
    project.remove("data/2");
    assert_mentions(&project.expect("validate data", 1).0, &["stale"]);

    for (name, text) in [("csv/0.csv", ""), ("csv/1.csv", "a,b\n1,\n"), ("csv/2.csv", "a,b\n1,x\n")] {
        project.put(name, text);
    }
    project.put("json/0.json", "{\"a\":1}\n");
    project.put("json/1.json", "{\"a\":1,\"b\":\"x\"}\n");
    project.expect("validate csv json", 0);
    project.put("csv/3.csv", "a\n1\n");
    assert_mentions(&project.expect("validate csv", 1).0, &["3.csv: column `b` is missing"]);
}

#[test]
fn validate_passes_a_dataset_of_shardmill_until_a_shard_is_lost() {
    let outputs = [
        ("partition_by: day", "train/day=1"),
        ("format: [parquet, npy, tfrecord, dlrm], labels: day", "train/"),
        ("format: array_record", "train/"),
    ];
    for (output, part) in outputs {
        let project = Project::new(&format!(
            "inputs: {{train: data, test: {{path: data, filters: [[day, ==, 9]]}}}}
steps: [categorify: {{columns: c}}]
output: {{path: out, {output}}}"
        ));
        for file in ["data/a", "data/b"] {
            project.write(file, &[("c", text("a b")), ("day", ints([1, 2]))]);
            project.run("");
        }
        for folder in ["out", "out/train", "out/test", &format!("out/{part}")] {
            project.expect(&format!("validate {folder}"), 0);
        }
        let shard = project.json("manifest")["splits"]["train"]["shards"][0]["path"].as_str().unwrap().to_owned();
        std::fs::remove_file(project.path(&format!("out/{shard}"))).unwrap();
        assert_mentions(&project.expect("validate out", 1).0, &[&shard, "missing"]);
    }
}

#[test]
fn schema_with_a_path_names_the_command_that_describes_data() {
    assert_mentions(&Project::new("").expect("schema data/", 2).1, &["shardmill inspect data/"]);
}
