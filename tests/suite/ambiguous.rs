//! Files that could be read in more than one way.

use crate::project::{Project, pipeline};
use crate::tables::{floats, ints, typed};

fn project(input: &str, steps: &str, files: &[&str]) -> Project {
    let project = Project::new(&pipeline(&format!("data/, {input}"), steps, "shuffle: false"));
    files.iter().enumerate().for_each(|(index, text)| project.put(&format!("data/{index}.csv"), text));
    project
}

#[test]
fn text_is_read_as_it_was_meant() {
    for (csv, steps, files, column, expected) in [
        ("names: [x, y]", "", &["x,y\n1,2\n", "y,x\n20,10\n"][..], "x", "1 10"),
        ("", "", &["sep=;\rx;y\r1;2\r3;4\r"], "y", "2 4"),
        ("skip_rows: 1", "", &["a title\rx,y\r1,2\r3,4\r"], "y", "2 4"),
        ("header: true", "", &["user,item\n1,7,\n2,8,\n"], "item", "7 8"),
        ("names: [x, y, z], null_values: ['-']", "", &["-,-,c\n3,7,d\n"], "z", "c d"),
        ("", "", &["country,2019,2020\nDK,1.5,2.5\n"], "2020", "2.5"),
        ("", "", &[",0,1\n0,5,6\n1,7,8\n"], "1", "6 8"),
        ("", "categorify: {columns: _c1}", &["1,c1\n2,c2\n"], "_c0", "1 2"),
        ("", "", &["id\n1234567890123456789.0\n1.0\n"], "id", "1234567890123456789.0 1.0"),
        ("header: false", "", &["0,u,a;b\n1,v,c;d\n"], "_c2", "a;b c;d"),
        ("", "fill_missing: {columns: v}, clip: {columns: v, min: 0}", &["v,y\nNA,1\n"], "v", "0"),
        ("", "", &["id,Price $\n1,2\n", "id,Price €\n3,4\n"], "Price $", "2 -"),
        ("quotes: false", "", &["id\tname\n1\t\"Weird\" Al\n2\t\"open\n"], "name", "\"Weird\" Al \"open"),
        ("", "", &["\u{feff}id,x\n1,2\n\u{feff}id,x\n3,4\n"], "id", "1 3"),
    ] {
        let project = project(&format!("csv: {{{csv}}}"), steps, files);
        project.run("");
        assert_eq!(project.train().column(column), expected, "{files:?}");
    }
}

#[test]
fn doubt_is_voiced() {
    project("", "", &["x\n1\n\n3\n"]).warns(&["1 row with no value"]);
    project("", "", &["1::2::5\n1::3::4\n"]).warns(&["one column", "csv.delimiter"]);
    project("", "", &["user,item\na,b,c\nd,e,f\n"]).refuses("", 1, &["line 2", "3 fields"]);
    for line in [&b"sep=\xa7"[..], "sep=§".as_bytes(), b"sep=\""] {
        let odd = project("", "", &[]);
        odd.put("data/odd.csv", [line, b"\r\nid\r\n1\r\n"].concat());
        odd.refuses("", 1, &["odd.csv", "delimiter", "ASCII"]);
    }
    let german = project("", "", &["id;p\n1;1.234,50\n"]);
    german.run("");
    german.put("data/later.csv", "id;p\n3;1.234\n");
    german.refuses("", 1, &["later.csv", "`p`", "csv.decimal"]);
}

#[test]
fn a_column_that_starts_empty_can_be_filled_and_encoded() {
    let project = project("", "fill_missing: {columns: x}, categorify: {columns: x}", &["x,y\n,1\n"]);
    project.run("");
    project.put("data/later.csv", "x,y\n5,1\n");
    project.run("");
    assert_eq!(project.vocabulary("x"), "0:1 5:1");
}

#[test]
fn a_files_own_column_outweighs_its_folder_in_filters() {
    for (filter, folders, kind, values, expected) in [
        ("[p, '>', 9]", ["9.5", "10.5"], "Float64", ["9.5", "10.5"], 2),
        (
            "[p, '>', '2024-01-01 12:00:00']",
            ["2024-01-01", "2023-12-31"],
            "Timestamp(ms)",
            ["2024-01-01T15:00:00", "2023-12-31T15:00:00"],
            1,
        ),
    ] {
        let project = project(&format!("filters: [{filter}]"), "", &[]);
        folders
            .iter()
            .zip(values)
            .for_each(|(folder, value)| project.write(&format!("data/p={folder}/a"), &[("p", typed(kind, value))]));
        assert_eq!(project.run("")["rows_written"], expected);
    }
}

#[test]
fn values_in_the_pipeline_meet_columns_of_any_type() {
    for (kind, values, step, column, expected) in [
        (
            "Decimal128(38, 0)",
            "1152921504606846976 1152921504606846977",
            "filter: {where: [c, ==, 1152921504606846977]}",
            "row",
            "1",
        ),
        ("Date32", "2020-01-01 2020-01-02", "filter: {where: [c, '>=', '2020-01-01 12:00:00']}", "row", "1"),
        ("Date32", "2020-01-01 -", "join_groupby: {columns: c, cont_cols: row, stats: [count]}", "c_count", "1 1"),
        ("Float32", "0.1 0.2", "categorify: {columns: c, vocabs: {c: [0.2, 0.1]}}", "c", "4 3"),
        ("Decimal128(2, 1)", "0.5 -", "fill_missing: {columns: c, value: 0.25}", "c", "0.5 0.25"),
    ] {
        let project = project("", step, &[]);
        project.write("data/a", &[("c", typed(kind, values)), ("row", ints(0..2))]);
        project.run("");
        assert_eq!(project.train().column(column), expected, "{step}");
    }
}

#[test]
fn nan_is_null_among_integers() {
    let project = project("", "", &[]);
    project.write("data/a", &[("x", ints([1]))]);
    project.run("");
    project.write("data/b", &[("x", floats([2.0, f64::NAN]))]);
    project.run("");
    assert_eq!(project.train().column("x"), "1 2 -");
}

#[test]
fn init_looks_past_what_is_not_data() {
    for names in [&["train.csv", "test.csv", "sample_submission.csv", "README.md"][..], &["train.csv", "README.md"]] {
        let project = Project::new("");
        let texts = [
            ("train.csv", "c,target\na,1\nb,0\n"),
            ("test.csv", "c\nb\n"),
            ("sample_submission.csv", "id\n1\n"),
            ("README.md", "# Data\n"),
        ];
        texts
            .iter()
            .filter(|(name, _)| names.contains(name))
            .for_each(|(name, text)| project.put(&format!("data/{name}"), text));
        project.edit(&project.expect("init data", 0).0);
        project.run("");
        assert_eq!(project.train().sorted("c"), [3, 4]);
        assert_eq!(crate::tables::json(&project.path("out/train/_metadata.json"))["labels"][0]["col_name"], "target");
    }
}
