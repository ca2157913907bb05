//! A commit that is tried again keeps what its last attempt has counted.

use crate::project::{Project, assert_mentions, pipeline};
use crate::tables::{floats, ints, published, text, tree};

const ONE_ROUND: &str = "join_groupby: {columns: c, cont_cols: x, stats: [mean]}, fill_median: {columns: x}, \
                         categorify: {columns: c}";
/// It fails a row only once every file has been counted.
const LATE_CHECK: &str = "normalize: {columns: x}, derive: {n: \"cast(n + 0 * c as tinyint)\"}";

fn write(project: &Project, day: i64, words: &str, n: i64) {
    let x = floats([1.0, 2.5, 9.0].map(|x| x * day as f64));
    project.write(&format!("data/{day}"), &[("c", text(words)), ("x", x), ("n", ints([1, 2, n]))]);
}

fn project_with(steps: &str, input: &str) -> Project {
    let project = Project::new(&pipeline(input, steps, ""));
    write(&project, 1, "a b b", 3);
    write(&project, 2, "c - b", 3);
    write(&project, 3, "d d a", 3);
    project
}

#[test]
fn files_that_were_counted_are_not_counted_again_and_changed_ones_are() {
    let steps = format!("{ONE_ROUND}, {LATE_CHECK}");
    let project = project_with(&steps, "data/");
    write(&project, 4, "e e e", 999);
    project.expect("run pipeline.yaml --workers 1", 1);
    write(&project, 2, "z z z", 3);
    assert_mentions(&project.expect("run pipeline.yaml --workers 1", 1).1, &["counts of 3 files"]);
    write(&project, 4, "e e f", 3);
    assert_mentions(&project.expect("run pipeline.yaml --workers 3", 0).1, &["counts of 3 files"]);
    assert!(!project.path("out/_state/progress").exists());
    project.expect("verify out", 0);

    let fresh = project_with(&steps, "data/");
    write(&fresh, 2, "z z z", 3);
    write(&fresh, 4, "e e f", 3);
    fresh.run("");
    assert!(published(&project.path("out")) == published(&fresh.path("out")));
    for own in [&project, &fresh] {
        own.remove("data/1");
        own.run("");
    }
    assert!(published(&project.path("out")) == published(&fresh.path("out")));
}

#[test]
fn damaged_counts_and_those_of_another_pipeline_are_not_taken() {
    let steps = format!("{ONE_ROUND}, {LATE_CHECK}");
    for is_edited in [false, true] {
        let project = project_with(&steps, "data/");
        write(&project, 4, "e e e", 999);
        project.expect("run pipeline.yaml --workers 1", 1);
        project.remove("data/4");
        if is_edited {
            project.edit(&pipeline("data/", &format!("filter: {{where: \"c <> 'd'\"}}, {steps}"), ""));
        } else {
            let mut counts = tree(&project.path("out/_state/progress")).remove("1-tallies0-0").unwrap();
            counts[20] ^= 1;
            project.put("out/_state/progress/1-tallies0-0", counts);
        }
        assert!(!project.expect("run pipeline.yaml", 0).1.contains("earlier attempt"));
        assert_eq!(project.vocabulary("c"), if is_edited { "b:3 a:2 c:1" } else { "b:3 a:2 d:2 c:1" });
    }
}

#[test]
fn fit_reads_no_good_file_again_after_bad_ones() {
    let steps = format!("cast: {{columns: n, dtype: int8}}, normalize: {{columns: n}}, {ONE_ROUND}");
    let project = project_with(&steps, "data/, on_bad_file: skip");
    (4..9).for_each(|day| write(&project, day, "e e e", 999));
    let (printed, said) = project.expect("fit pipeline.yaml --json", 0);
    let summary: serde_json::Value = serde_json::from_str(&printed).unwrap();
    assert_eq!((&summary["files_skipped"], &summary["rows_read"]), (&5.into(), &0.into()), "{said}");
    let fresh = project_with(&steps, "data/");
    fresh.result("fit pipeline.yaml");
    assert!(published(&project.path("out")) == published(&fresh.path("out")));
}

#[test]
fn only_counts_are_kept_and_not_past_a_run_with_nothing_to_do() {
    let project = project_with(&format!("{ONE_ROUND}, {LATE_CHECK}"), "data/");
    project.run("");
    write(&project, 4, "e e e", 3);
    write(&project, 5, "f f f", 999);
    project.expect("run pipeline.yaml --workers 1", 1);
    let kept: Vec<String> = tree(&project.path("out/_state/progress")).into_keys().collect();
    assert_eq!(kept, ["2-sums0-0", "2-tallies0-0", "journal"]);
    project.remove("data/4");
    project.remove("data/5");
    assert_eq!(project.run("")["committed"], false);
    assert!(!project.path("out/_state/progress").exists());
}
