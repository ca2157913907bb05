//! `fit` and `transform`.

use crate::project::{CATEGORIFY, Project, assert_mentions, pipeline};
use crate::tables::{floats, text, tree};

#[test]
fn a_run_after_fit_counts_nothing_twice() {
    let project = Project::with_steps(CATEGORIFY);
    project.write_words("data/a", 0, "a b b");
    project.write_words("data/gone", 3, "c");
    project.result("fit pipeline.yaml");
    assert_eq!((project.vocabulary("c").as_str(), project.train().len()), ("b:2 a:1 c:1", 0));
    project.remove("data/gone");
    project.write_words("data/b", 4, "d a");
    project.run("");
    assert_eq!(project.vocabulary("c"), "b:2 a:2 c:0 d:1");
    assert_eq!(project.train().column("c"), "4 3 3 6 4");
}

#[test]
fn transform_applies_what_is_published_and_changes_nothing() {
    let project = Project::with_steps("categorify: {columns: c}, normalize: {columns: x}");
    project.write("data/a", &[("c", text("a b b")), ("x", floats([1.0, 3.0, 5.0]))]);
    project.result("fit pipeline.yaml");
    project.write("new/z", &[("c", text("new a")), ("x", floats([7.0, 3.0]))]);
    project.write("new/a", &[("c", text("- b")), ("x", floats([None, Some(1.0)]))]);
    let before = tree(&project.path("out"));
    project.result("transform out new/z.parquet new/a.parquet -o encoded");
    let encoded = project.table("encoded/part-00000");
    assert_eq!([encoded.column("c"), encoded.column("x")], ["2 4 1 3", "2.0 0.0 - -1.0"]);
    assert_mentions(&project.expect("transform out new -o encoded", 1).1, &["part-00000.parquet"]);
    assert_mentions(&project.expect("transform out new -o nowhere/../out/inside", 2).1, &["another folder"]);
    assert_mentions(&project.expect("transform new new -o other", 1).1, &["nothing has been published"]);
    assert!(before == tree(&project.path("out")));
}

#[test]
fn text_is_read_as_its_own_input_is() {
    let project = Project::new(
        "inputs:
  train: {path: train/, csv: {header: false, names: [a, b]}}
  test: {path: test/, csv: {header: false, names: [b, a]}}
output: {path: out}",
    );
    for (name, text) in [
        ("train/1", "x,y\n"),
        ("test/1", "y,x\n"),
        ("new/named", "b,a\ny,x\n"),
        ("new/bare", "x,y\n"),
        ("new/marked", "#x,1\nx,y\nx,2\n"),
    ] {
        project.put(&format!("{name}.csv"), text);
    }
    project.run("");
    for (index, name) in ["train/1", "test/1", "new/named", "new/bare"].into_iter().enumerate() {
        let (_, said) = project.expect(&format!("transform out {name}.csv -o {index}"), 0);
        assert_eq!(project.table(&format!("{index}/part-00000")).column("a"), "x", "{name}");
        assert_eq!(said.contains("`csv.names` of `train`"), name == "new/bare", "{name}: {said}");
    }
    assert_eq!(project.result("transform out new/marked.csv -o marked")["rows_written"], 3);
}

#[test]
fn transform_needs_no_label() {
    let project = Project::new(&pipeline(
        "data/",
        "categorify: {columns: c}, cast: {columns: row, dtype: int8}",
        "labels: [row]",
    ));
    project.write_words("data/a", 0, "a");
    project.write("new", &[("c", text("a"))]);
    project.run("");
    assert_mentions(&project.expect("transform out new.parquet -o encoded", 0).1, &["took null for `row`"]);
    assert_eq!(["c", "row"].map(|name| project.table("encoded/part-00000").column(name)), ["3", "-"]);
}
