//! `fit` and `transform`.

use crate::project::{CATEGORIFY, Project, assert_mentions};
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
