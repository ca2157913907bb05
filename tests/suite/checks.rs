//! `checks`, and the warnings and null rates that go with them.

use serde_json::json;

use crate::project::{Project, assert_mentions};
use crate::tables::{floats, ints, published, text};
use crate::watch::Watch;

const PIPELINE: &str = "
inputs: {train: data/}
checks:
  min_rows: 3
  max_null_rate: {label: 0, 'c*': 0.5}
  max_new_ids: {c: 2}
  max_drift: {price: 1.0}
  expect: ['price >= 0']
steps: [categorify: {columns: c}, normalize: {columns: price}]
output: {path: out}
";

fn write(project: &Project, name: &str, words: &str, prices: [f64; 4], label: Option<i64>) {
    let rows = text(words).len();
    let columns = [("c", text(words)), ("price", floats(prices).slice(0, rows)), ("label", ints(vec![label; rows]))];
    project.write(&format!("data/{name}"), &columns);
}

const USUAL: [f64; 4] = [1.0, 2.0, 3.0, 2.0];

fn started() -> Project {
    let project = Project::new(PIPELINE);
    write(&project, "first", "a b c d", USUAL, Some(1));
    project.run("");
    project
}

#[test]
fn a_failed_check_commits_nothing_and_names_itself_its_figure_and_the_file() {
    let project = started();
    for (words, prices, label, said) in [
        ("a a", USUAL, Some(1), ["min_rows", "2 rows"]),
        ("a a a a", USUAL, None, ["`max_null_rate` of `label`", "is 1,"]),
        ("a - - -", USUAL, Some(1), ["`max_null_rate` of `c`", "0.75"]),
        ("x y z a", USUAL, Some(1), ["`max_new_ids` of `c`", "3 new ids"]),
        ("a a a a", [4.0; 4], Some(1), ["`max_drift` of `price`", "2.449"]),
        ("a a a a", [f64::INFINITY; 4], Some(1), ["`max_drift` of `price`", "infinite"]),
        ("a a a a", [-1.0, 3.0, 4.0, f64::NAN], Some(1), ["`expect` of `price >= 0`", "1 new row"]),
    ] {
        write(&project, "bad", words, prices, label);
        project.refuses("", 1, &[said[0], said[1], "data/bad.parquet", "1 check", "--accept"]);
    }
    assert_mentions(&project.expect("run pipeline.yaml --accept", 0).1, &["accepted", "price >= 0"]);
    assert_eq!(project.run("--rebuild")["version"], 3);
}

#[test]
fn a_dry_run_gives_the_figures_only_when_it_is_asked_to() {
    let project = started();
    let before = crate::tables::tree(&project.path("out"));
    write(&project, "first", "a b x -", USUAL, Some(1));
    let planned = project.run("--dry-run");
    assert_mentions(planned["dry_run"][0].as_str().unwrap(), &["replace data/first.parquet", "in train"]);
    assert!(planned.get("checks").is_none() && planned["dry_run"].get(1).is_none());
    let checks = project.run("--dry-run --check")["checks"].clone();
    let figures: Vec<_> = checks.as_array().unwrap().iter().map(|own| own["figure"].as_f64().unwrap()).collect();
    assert_eq!(figures, [4.0, 0.25, 0.0, 1.0, 0.0, 0.0]);
    write(&project, "bad", "a a a", USUAL, None);
    assert_mentions(&project.expect("run pipeline.yaml --dry-run --check", 1).0, &["FAILS `max_null_rate`", "passes"]);
    assert!(before == crate::tables::tree(&project.path("out")));
}

#[test]
fn a_watch_holds_back_the_files_to_blame_and_goes_on() {
    let project = started();
    write(&project, "junk", "p q r s", USUAL, Some(1));
    write(&project, "nulls", "a a a", USUAL, None);
    write(&project, "good", "a b e", USUAL, Some(0));
    let watch = Watch::start(&project, "");
    let commit = watch.commit();
    assert_eq!((&commit["files_added"], &commit["files_skipped"]), (&json!(1), &json!(2)));
    assert_mentions(&watch.message_with("junk"), &["held back", "max_new_ids"]);
    write(&project, "nulls", "a a f", USUAL, Some(0));
    assert_eq!(watch.commit()["files_added"], 1);
    watch.end("TERM");
    assert_eq!(project.vocabulary("c"), "a:4 b:2 c:1 d:1 e:1 f:1");
}

#[test]
fn a_holdout_may_lack_the_label_and_a_check_must_name_something() {
    let project = started();
    project.write("test/a", &[("c", text("a b c")), ("price", floats([1.0, 2.0, 3.0]))]);
    project.edit(&PIPELINE.replace("{train: data/}", "{train: data/, test: test/}"));
    assert_eq!(project.run("")["rows_written"], 3);
    for (old, new, words) in [
        ("label: 0", "lable: 0", "did you mean `label`"),
        ("label: 0", "label: 5", "from 0 to 1"),
        ("{c: 2}", "{price: 2}", "vocabularies"),
        ("{price: 1.0}", "{label: 1.0}", "normalize"),
        ("price >= 0", "cost >= 0", "cost"),
    ] {
        project.edit(&PIPELINE.replace(old, new));
        project.refuses("", 2, &["pipeline.yaml", words]);
    }
}

#[test]
fn status_has_null_rates_and_can_be_a_check_itself() {
    let project = Project::with_steps("categorify: {columns: c, max_size: 5}");
    project.write("data/a", &[("c", text("a b")), ("x", floats([f64::NAN, 1.0]))]);
    project.warns(&["`c` is full at 2 values"]);
    project.expect("status out --check", 0);
    project.write("data/b", &[("c", text("z -")), ("x", floats([None, None]))]);
    assert_eq!(project.expect("run pipeline.yaml", 0).1, "");
    let before = published(&project.path("out"));
    let (printed, said) = project.expect("status out --check --json --html page.html", 1);
    let status: serde_json::Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(
        status["columns"],
        json!([{"name": "c", "nulls": 1, "null_rate": 0.25}, {"name": "x", "nulls": 3, "null_rate": 0.75}])
    );
    assert_eq!(status["commits"][1]["out_of_vocabulary_rates"], json!({"c": 1.0}));
    assert_mentions(&said, &["1 finding", "full"]);
    assert_mentions(
        &std::fs::read_to_string(project.path("page.html")).unwrap(),
        &["x, version 1: 50.00%", "c, version 2: 100.00%"],
    );
    assert!(before == published(&project.path("out")));
}

#[test]
fn an_empty_split_is_named_when_it_becomes_so() {
    let project = Project::new("inputs: {train: data/, test: {path: data/, filters: 'row > 5'}}\noutput: {path: out}");
    project.write_words("data/a", 0, "a");
    project.warns(&["split `test` is empty"]);
    project.write_words("data/b", 9, "a");
    assert_eq!(project.expect("run pipeline.yaml", 0).1, "");
    project.remove("data/b");
    project.warns(&["split `test` is empty"]);
}
