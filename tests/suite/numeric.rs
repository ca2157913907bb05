//! The steps over numbers.

use crate::project::Project;
use crate::tables::{assert_close, floats, ints, text, typed};

#[test]
fn the_criteo_chain() {
    let project = Project::with_steps("fill_missing: {columns: x}, clip: {columns: x, min: 0}, log: {columns: x}");
    project.write("data/a", &[("x", typed("Int32", "- -5 1 99"))]);
    project.run("");
    assert_close(project.train().floats("x"), [0.0, 0.0, 2f64.ln(), 100f64.ln()]);
    assert_eq!(project.train().data_type("x"), "Float32");
}

#[test]
fn a_type_widens_only_when_it_must() {
    let project = Project::with_steps(
        "clip: {columns: a, max: 1.5}, clip: {columns: b, min: -1000, max: 2}, fill_missing: {columns: c, value: -1}, \
         fill_missing: {columns: t, value: none, add_binary_cols: true}",
    );
    let numbers = typed("UInt8", "1 - 3");
    project.write("data/a", &[("a", numbers.clone()), ("b", numbers.clone()), ("c", numbers), ("t", text("x - y"))]);
    project.run("");
    let train = project.train();
    assert_eq!(["a", "b", "c"].map(|name| train.data_type(name)), ["Float64", "UInt8", "Int64"]);
    assert_eq!(["a", "b", "c", "t"].map(|name| train.column(name)), ["1.0 - 1.5", "1 - 2", "1 -1 3", "x none y"]);
    assert_eq!(train.column("t_filled"), "false true false");
}

#[test]
fn normalize_keeps_its_values_until_a_refit() {
    let project = Project::with_steps("normalize: {columns: x}");
    project.write("data/a", &[("x", floats([Some(1.0), Some(f64::NAN), Some(3.0), None, Some(5.0)]))]);
    project.run("");
    project.write("data/b", &[("x", floats([11.0]))]);
    project.run("");
    assert_close(project.train().floats("x"), [Some(-1.0), None, Some(0.0), None, Some(1.0), Some(4.0)]);
    let about = &project.json("stats")["splits"]["train"]["columns"]["x"];
    assert_eq!([&about["in_use"]["mean"], &about["running"]["mean"]], [3.0, 5.0]);
    project.run("--refit");
    assert_eq!(project.train().floats("x")[4], Some(0.0));
}

#[test]
fn normalize_survives_a_large_mean_and_a_constant() {
    let project = Project::with_steps("normalize: {columns: [t, k], dtype: float32}");
    project.write("data/a", &[("t", ints([1_700_000_000, 1_700_000_001, 1_700_000_002])), ("k", ints([4, 4, 4]))]);
    project.run("");
    assert_eq!([project.train().column("t"), project.train().column("k")], ["-1.0 0.0 1.0", "0.0 0.0 0.0"]);
}

#[test]
fn a_statistic_waits_for_its_first_observation() {
    let project = Project::with_steps("normalize: {columns: x}");
    project.write("data/a", &[("x", floats([None]))]);
    project.run("");
    project.write("data/b", &[("x", floats([1.0, 3.0, 5.0]))]);
    project.run("");
    assert_eq!(project.train().column("x"), "- -1.0 0.0 1.0");
}

#[test]
fn infinities_stay_out_of_the_statistics() {
    let project = Project::with_steps("normalize: {columns: x}");
    project.write("data/a", &[("x", floats([1.0, 3.0, 5.0, f64::INFINITY]))]);
    project.warns(&["`x`", "1 infinite value"]);
    assert_eq!(project.train().column("x"), "-1.0 0.0 1.0 inf");
}

#[test]
fn a_range_may_be_wider_than_any_float() {
    let project = Project::with_steps("normalize_min_max: {columns: x}");
    project.write("data/a", &[("x", floats([-1e308, 0.0, 1e308]))]);
    project.run("");
    assert_eq!(project.train().column("x"), "0.0 0.5 1.0");
}
