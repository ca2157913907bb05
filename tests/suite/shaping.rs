//! The steps that need no fitting.

use crate::project::Project;
use crate::tables::{Table, floats, ints, lists, text, typed};

fn through(steps: &str, columns: &[(&str, arrow_array::ArrayRef)]) -> Table {
    let project = Project::with_steps(steps);
    project.write("data/a", columns);
    project.run("");
    project.train()
}

/// The expected buckets come from the Python package `mmh3`.
#[test]
fn hashes_are_murmurhash3_of_the_value_alone() {
    let columns = [
        ("t", text("hello - é")),
        ("n", typed("Int8", "-7 3 -")),
        ("b", typed("Boolean", "true false -")),
        ("f", typed("Float32", "1.5 -0.0 NaN")),
        ("l", lists("hello,- . null")),
    ];
    let hashed = through(
        "hashed_cross: {columns: [t, n], num_buckets: 1000}, hash_bucket: {columns: [t, b, f, l], num_buckets: 1000}",
        &columns,
    );
    assert_eq!(["t", "b", "f"].map(|name| hashed.column(name)), ["351 0 495", "556 676 0", "987 676 0"]);
    assert_eq!([hashed.column("t_X_n"), hashed.column("l")], ["954 283 0", "[351,0] [] []"]);
    let combo =
        through("categorify: {columns: [[t, n]], encode_type: combo, freq_threshold: 9, num_buckets: 1000}", &columns);
    assert_eq!(combo.column("t_n"), "956 285 2");
}

#[test]
fn bucketize_includes_the_boundary_and_keeps_null() {
    let project = Project::with_steps("bucketize: {columns: [x, n], boundaries: {x: [0, 1.5], n: [9007199254740993]}}");
    let big = 1 << 53;
    project.write(
        "data/a",
        &[("x", typed("Float64", "-1 0 1.5 NaN")), ("n", ints([Some(big), Some(big + 1), None, Some(0)]))],
    );
    project.run("");
    assert_eq!([project.train().column("x"), project.train().column("n")], ["0 1 2 -", "0 1 - 0"]);
    assert_eq!(project.json("manifest")["columns"]["x"]["cardinality"], 3);
    assert_eq!(project.json("train/.merlin/schema")["feature"][0]["intDomain"]["max"], "2");
}

#[test]
fn list_slice_is_pythons() {
    for (options, expected) in [
        ("start: 1", "[b,c] [] [] []"),
        ("start: -2", "[b,c] [d] [] []"),
        ("end: -1", "[a,b] [] [] []"),
        ("start: 2, end: 1", "[] [] [] []"),
        ("end: 2, pad: true, pad_value: p", "[a,b] [d,p] [p,p] [p,p]"),
        ("start: -3, end: -1, pad: true, pad_value: p", "[a,b] [p,p] [p,p] [p,p]"),
    ] {
        assert_eq!(
            through(&format!("list_slice: {{columns: l, {options}}}"), &[("l", lists("a,b,c d . null"))]).column("l"),
            expected
        );
    }
}

#[test]
fn text_becomes_padded_ids() {
    let steps = "split_text: {columns: g, separator: '|'}, categorify: {columns: g}, list_slice: {columns: g, end: 2, pad: true}";
    let genres = std::sync::Arc::new(arrow_array::StringArray::from(vec![Some("b|a|c"), Some("b"), Some(""), None]));
    assert_eq!(through(steps, &[("g", genres)]).column("g"), "[3,4] [3,0] [0,0] [0,0]");
}

#[test]
fn conditions_compare_by_value_and_pass_no_null() {
    let columns = [
        ("row", ints(0..4)),
        ("n", typed("Int8", "1 2 3 -")),
        ("f", typed("Float32", "-0.0 0.7 NaN 5")),
        ("t", text("a 007 - b")),
        ("at", typed("Timestamp(s, \"UTC\")", "2024-01-01T00:00:00 2024-01-02T12:00:00 - 2024-03-01T00:00:00")),
    ];
    for (condition, rows) in [
        ("[[n, '>', 1.5]]", "1 2"),
        ("[[n, '<', 1000]]", "0 1 2"),
        ("[[n, '!=', 2]]", "0 2"),
        ("[[n, ==, null]]", "3"),
        ("[n, '!=', null]", "0 1 2"),
        ("[[f, '>=', 0]]", "0 1 3"),
        ("[[f, ==, 0.7]]", "1"),
        ("[[t, in, [007, b]]]", "1 3"),
        ("[[t, not in, [a]], [n, '<=', 2]]", "1"),
        ("[[[t, ==, a]], [[at, '>', 2024-01-02]]]", "0 1 3"),
    ] {
        assert_eq!(through(&format!("filter: {{where: {condition}}}"), &columns).column("row"), rows, "{condition}");
    }
}

#[test]
fn a_filter_stands_between_the_fitted_steps_before_and_after_it() {
    let project = Project::with_steps("categorify: {columns: a}, dropna: {columns: x}, categorify: {columns: b}");
    project.write(
        "data/a",
        &[("a", text("p q q")), ("b", text("p q q")), ("x", floats([Some(1.0), None, Some(f64::NAN)]))],
    );
    project.run("");
    assert_eq!([project.vocabulary("a"), project.vocabulary("b")], ["q:2 p:1", "p:1"]);
    assert_eq!([project.train().column("a"), project.train().column("b")], ["4", "3"]);
    assert_eq!(project.json("stats")["splits"]["train"]["rows"], 1);
}

#[test]
fn columns_are_copied_renamed_cast_and_dropped() {
    let steps = "copy: {columns: c, postfix: _raw}, categorify: {columns: c}, rename: {columns: c, name: id}, \
                 cast: {columns: n, dtype: int8}, cast: {columns: x, dtype: string}, drop: {columns: junk}";
    let table = through(steps, &[("c", text("a b")), ("n", text("12 -")), ("x", ints([5, 6])), ("junk", ints([0, 0]))]);
    assert_eq!(table.names(), "id n x c_raw");
    assert_eq!(["id", "n", "c_raw"].map(|name| table.column(name)), ["3 4", "12 -", "a b"]);
    assert_eq!([table.data_type("n"), table.data_type("x")], ["Int8", "Utf8"]);
}

#[test]
fn a_cast_never_wraps() {
    for (dtype, values) in [("int8", ints([300])), ("float32", floats([1e300])), ("int32", text("many"))] {
        let project = Project::with_steps(&format!("cast: {{columns: x, dtype: {dtype}}}"));
        project.write("data/a", &[("x", values)]);
        project.refuses("", 1, &["a.parquet", "`cast`", "`x`"]);
    }
}
