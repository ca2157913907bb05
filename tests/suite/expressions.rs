//! `derive`, and SQL text as a condition. `python/tests/test_expressions.py` compares the functions with DuckDB's.

use std::fs;

use crate::project::{Project, assert_mentions, pipeline};
use crate::tables::{floats, ints, text, typed};

fn shop(steps: &str) -> Project {
    let project = Project::with_steps(steps);
    let columns = [
        ("price", floats([Some(10.0), Some(3.0), None, Some(8.0)])),
        ("quantity", typed("Int32", "4 0 1 2")),
        ("event", text("click view buy view")),
        (
            "time",
            typed(
                "Timestamp(ms, \"UTC\")",
                "2024-03-31T00:30:00 2024-03-31T01:30:00 2024-10-27T00:30:00 2024-10-27T01:30:00",
            ),
        ),
    ];
    project.write("data/0", &columns);
    project
}

#[test]
fn columns_are_derived_in_order_and_replace_their_namesakes_in_place() {
    let project = shop(
        r#"derive: {unit: price / quantity, price: "round(unit * 2)::smallint", clicked: "EVENT in ('click', 'buy')",
            hour: "hour(timezone('Europe/Oslo', time))", one: 1, same: quantity}"#,
    );
    project.run("");
    let rows = project.train();
    assert_eq!(rows.names(), "price quantity event time unit clicked hour one same");
    assert_eq!(rows.floats("unit"), [Some(2.5), None, None, Some(4.0)]);
    assert_eq!(rows.floats("price"), [Some(5.0), None, None, Some(8.0)]);
    assert_eq!(rows.column("clicked"), "true false true false");
    assert_eq!(rows.ints("hour"), [1, 3, 2, 2]);
    assert_eq!(rows.ints("one"), [1; 4]);
    assert_eq!(["price", "hour", "same"].map(|name| rows.data_type(name)), ["Int16", "Int64", "Int32"]);
}

#[test]
fn a_column_named_like_a_keyword_needs_no_quotes() {
    let names =
        ["user", "time", "day", "order", "date", "end", "interval", "case", "select", "left", "in", "timestamp"];
    let derive: Vec<String> = names
        .iter()
        .map(|name| format!("{name}_2: case when {name} > 0 then {name} + {name} else {name} end"))
        .collect();
    let project = Project::with_steps(&format!("derive: {{{}}}", derive.join(", ")));
    project.write("data/0", &names.map(|name| (name, ints([1, -1]))));
    project.run("");
    for name in names {
        assert_eq!(project.train().ints(&format!("{name}_2")), [2, -1], "{name}");
    }
}

#[test]
fn operators_group_as_they_do_in_duckdb() {
    for (expression, result) in [
        ("'a' || 1 + 2", "a3"),
        ("1 + 2 ^ 3 * 2", "17.0"),
        ("-2 ^ 2", "4.0"),
        ("10 - 2 - 3", "5"),
        ("7 // 2 * 2 % 4", "2"),
        ("not 1 = 2 and false or true", "true"),
        ("1 is distinct from 2 and false", "false"),
        ("1 = 2 is null", "false"),
        ("2 between 1 and 3 = true", "true"),
        ("-9223372036854775808 /* the least */ + 1 -- of all", "-9223372036854775807"),
    ] {
        let project = shop(&format!("derive: {{result: \"{expression}\"}}"));
        project.run("");
        assert_eq!(project.train().words("result")[0], result, "{expression}");
    }
}

#[test]
fn a_mistake_is_refused_before_any_row_with_carets_under_its_place() {
    for (expression, place, words) in [
        ("1 + prise", "prise", "did you mean `price`?"),
        ("'blå' || uper(event)", "uper", "did you mean `upper`?"),
        ("time < now()", "now", "no function of the row"),
        ("current_date", "current_date", "no function of the row"),
        ("2 * random()", "random", "`sample`"),
        ("2 * (price + event)", "(price + event)", "`+` cannot take float and text"),
        ("price > 1 and quantity", "quantity", "where true or false is needed"),
        ("event = 1", "1", "`cast` one of them"),
        ("time > '2024-13-01'", "'2024-13-01'", "this text is no timestamptz"),
        ("hour(quantity)", "quantity", "`to_timestamp`"),
        ("1 + hour(event)", "event", "`::timestamp`"),
        ("timezone('Europe/Olso', time)", "'Europe/Olso'", "`Europe/Oslo`"),
        ("regexp_matches(event, '(a')", "'(a'", "unclosed group"),
        ("price * * 2", "*", "a value should stand here"),
        ("event = 'buy", "'", "never closed"),
        ("price + 'x'::integer", "'x'::integer", "no integer"),
        ("sum(price)", "sum", "`join_groupby`"),
    ] {
        let project = shop(&format!("derive: {{made: \"{expression}\"}}"));
        let (_, message) = project.expect("run pipeline.yaml", 2);
        assert_mentions(&message, &["pipeline.yaml, line 3", "`derive` of column `made`", words]);
        let before = expression[..expression.rfind(place).unwrap()].chars().count();
        let carets = format!("\n  {expression}\n  {}{}\n", " ".repeat(before), "^".repeat(place.len()));
        assert_mentions(&message, &[&carets]);
        assert!(!project.path("out/manifest.json").exists());
    }
    shop("derive: {source: 'web'}").refuses("", 2, &["no column `web`", "YAML takes one pair of quotes away"]);
    shop("filter: {where: price}").refuses("", 2, &["`where`", "where true or false is needed"]);
}

#[test]
fn a_value_that_fails_makes_its_file_bad_unless_its_row_takes_another_branch() {
    let project = Project::with_steps("derive: {twice: n * 2, number: 'case when n > 0 then s::integer end'}");
    project.write("data/0", &[("n", ints([1, -1])), ("s", text("7 x"))]);
    project.run("");
    assert_eq!(project.train().floats("number"), [Some(7.0), None]);
    project.write("data/1", &[("n", ints([1, i64::MAX])), ("s", text("1 2"))]);
    project.refuses("", 1, &["1.parquet", "column `twice`", "n * 2", "9223372036854775807", "overflows"]);
    project.write("data/1", &[("n", ints([1, 2])), ("s", text("1 two"))]);
    project.refuses("", 1, &["1.parquet", "column `number`", "s::integer", "'two'", "try_cast"]);
}

#[test]
fn text_is_a_condition_in_filter_and_in_filters() {
    for (condition, kept) in [
        ("\"price > 5 or event = 'buy'\"", "click buy view"),
        ("[price > 5, \"event <> 'view'\"]", "click"),
        ("not price > 5", "view"),
        ("\"true\"", "click view buy view"),
        ("1 > 2", ""),
    ] {
        let project = shop(&format!("filter: {{where: {condition}}}"));
        project.run("");
        assert_eq!(project.train().column("event"), kept, "{condition}");
        project.edit(&pipeline(&format!("data/, filters: {condition}"), "", "shuffle: false"));
        project.run("");
        assert_eq!(project.train().column("event"), kept, "{condition}");
    }
}

#[test]
fn a_split_takes_ranges_of_an_expression() {
    let split = "split: {column: month(time), ranges: {spring: [1, 6], autumn: [7, null]}}";
    let project = shop("");
    project.edit(&pipeline(&format!("data/, {split}"), "", "shuffle: false"));
    project.run("");
    assert_eq!(
        [project.split("spring").column("event"), project.split("autumn").column("event")],
        ["click view", "buy view"]
    );
    project.edit(&pipeline("data/, split: {column: month(tim), ranges: {all: [1, 12]}}", "", ""));
    project.refuses("", 2, &["`split.column`", "did you mean `time`?"]);
}

#[test]
fn filters_skip_partitions_and_row_groups() {
    let filters = "year = 2024 and not (month in (1, 2) or n < 10) and n + 1 between 11 and 30 and s like 'a%'";
    let project = Project::new(&pipeline(&format!("data/, filters: \"{filters}\""), "", "shuffle: false"));
    project.put("data/year=2023/month=3/0.parquet", "damaged");
    project.put("data/year=2024/month=2/0.parquet", "damaged");
    for (file, values) in [[1, 9], [9, 10], [29, 30], [30, 99]].into_iter().enumerate() {
        project.write(&format!("data/year=2024/month=3/{file}"), &[("n", ints(values)), ("s", text("a ab"))]);
    }
    // Each row is a row group.
    assert_eq!(project.run("")["rows_read"], 2);
    assert_eq!(project.train().ints("n"), [10, 29]);
}

#[test]
fn a_column_that_nothing_needs_is_not_read() {
    let steps = "derive: {wanted: n + 1, unwanted: other::integer}";
    let project = Project::new(&pipeline("data/", steps, "columns: wanted, shuffle: false"));
    project.write("data/0", &[("n", ints([1])), ("other", text("x"))]);
    project.write("data/1", &[("n", ints([2])), ("other", floats([0.5]))]);
    project.write("data/2", &[("n", ints([3]))]);
    project.run("");
    assert_eq!(project.train().ints("wanted"), [2, 3, 4]);
}

#[test]
fn an_edited_expression_is_an_edit_of_its_own_column_only() {
    let steps = |kind: &str, total: &str| {
        let derive = format!("derive: {{kind: \"{kind}\", total: {total}}}");
        pipeline(
            "data/",
            &format!("{derive}, categorify: {{columns: kind}}, normalize: {{columns: quantity}}"),
            "shuffle: false",
        )
    };
    let project = shop("");
    project.edit(&steps("upper(event) || cast(quantity as varchar)", "price * 2"));
    project.run("");
    project.write("data/1", &[("price", floats([1.0])), ("quantity", typed("Int32", "90")), ("event", text("new"))]);
    project.run("");
    let before = project.train();

    project.edit(&steps("( UCASE( Event )||quantity::TEXT )", "price*2"));
    assert_eq!(project.run("")["rows_read"], 0);
    project.edit(&steps("upper(event) || quantity::text", "price * 3"));
    project.run("");
    assert_eq!(project.train().floats("total")[0], Some(30.0));
    assert_eq!(project.train().ints("kind"), before.ints("kind"));
    assert_eq!(project.train().floats("quantity"), before.floats("quantity"));
    project.edit(&steps("lower(event) || quantity::text", "price * 3"));
    project.refuses("", 2, &["`kind`", "--rebuild"]);
}

#[test]
fn ids_of_spelled_integers_stay_when_the_column_widens() {
    let project = Project::with_steps("derive: {key: \"'u' || n\"}, categorify: {columns: key}");
    project.write("data/0", &[("n", ints([7]))]);
    project.run("");
    project.write("data/1", &[("n", floats([7.0, 7.5]))]);
    project.run("--reshuffle");
    assert_eq!(project.vocabulary("key"), "u7:2 u7.5:1");
}

#[test]
fn a_widening_that_would_move_ids_or_splits_through_an_expression_is_refused() {
    let numbers = || [ints([123_456_789]), floats([1.5])];
    let decimals = [typed("Decimal128(9, 2)", "1.10"), typed("Decimal128(9, 3)", "1.105")];
    let keyed =
        |expression: &str, step: &str| pipeline("data/", &format!("derive: {{key: \"{expression}\"}}, {step}"), "");
    let categorify = "categorify: {columns: key}";
    for (text, [first, second]) in [
        (keyed("'u' || (n + 1)", categorify), numbers()),
        (keyed("[n]::varchar[]", "hash_bucket: {columns: key, num_buckets: 9}"), numbers()),
        (keyed("(n * 2654435761 % 1000)::bigint", &format!("clip: {{columns: key, min: 0}}, {categorify}")), numbers()),
        (keyed("n || 'x'", categorify), decimals),
        (
            pipeline("data/, split: {column: n * 2654435761 % 100, ranges: {train: [0, 89], test: [90, 99]}}", "", ""),
            numbers(),
        ),
    ] {
        let project = Project::new(&text);
        project.write("data/0", &[("n", first)]);
        project.run("");
        project.write("data/1", &[("n", second)]);
        project.refuses("--reshuffle", 1, &["1.parquet", "would now take it as"]);
    }
}

#[test]
fn any_other_widening_has_the_old_rows_computed_again() {
    let spelled = "(n + 0)::varchar";
    for (text, column, expected) in [
        (pipeline("data/", &format!("derive: {{s: '{spelled}'}}"), "columns: s, shuffle: false"), "s", "1.0 2.5"),
        (
            pipeline("data/", &format!("filter: {{where: \"{spelled} <> '1'\"}}"), "columns: c, shuffle: false"),
            "c",
            "a b",
        ),
        (pipeline(&format!("data/, filters: \"{spelled} <> '1'\""), "", "columns: c, shuffle: false"), "c", "a b"),
    ] {
        let project = Project::new(&text);
        project.write("data/0", &[("n", ints([1])), ("c", crate::tables::text("a"))]);
        project.run("");
        project.write("data/1", &[("n", floats([2.5])), ("c", crate::tables::text("b"))]);
        project.refuses("", 1, &["--reshuffle"]);
        project.run("--reshuffle");
        assert_eq!(project.train().column(column), expected);
    }
}

#[test]
fn a_file_with_no_value_in_a_column_does_not_turn_a_mistake_into_bad_files() {
    let project = Project::new(&pipeline("data/, on_bad_file: skip", "derive: {area: 'left(zip, 2)'}", ""));
    project.put("data/1.csv", "n,zip\n1,150\n");
    project.put("data/2.csv", "n,zip\n2,\n");
    project.refuses("", 2, &["`left` cannot take integer"]);
}

#[test]
fn an_edit_may_name_a_field_that_only_later_files_have() {
    let project = Project::with_steps("");
    project.put("data/0.jsonl", r#"{"device": {"os": 1}}"#);
    project.run("");
    project.put("data/1.jsonl", r#"{"device": {"os": 2, "width": 9}}"#);
    project.run("");
    project.edit(&pipeline("data/", "derive: {width: device.width}", "shuffle: false"));
    project.run("");
    assert_eq!(project.train().floats("width"), [None, Some(9.0)]);
}

#[test]
fn a_folder_is_not_skipped_by_a_type_that_its_column_does_not_get() {
    let project = Project::new(
        "inputs: {train: {path: a/, filters: \"m::varchar = '1' or m::varchar = '02'\"}, test: b/}\noutput: {path: out}",
    );
    for folder in ["a/m=1", "a/m=02", "a/m=3", "b/m=all"] {
        project.write(&format!("{folder}/0"), &[("n", ints([1]))]);
    }
    project.run("");
    assert_eq!(project.train().len(), 2);
}

#[test]
fn a_column_that_has_had_no_value_takes_its_type_later() {
    let project = Project::with_steps("derive: {next: late + 1, loud: upper(word), hour: hour(time::timestamp)}");
    project.put("data/0.jsonl", r#"{"n": 1, "late": null, "word": null, "time": null}"#);
    project.run("");
    project.put("data/1.jsonl", r#"{"n": 2, "late": 1.5, "word": "a", "time": "2024-01-01 05:00:00"}"#);
    project.run("");
    assert_eq!(project.train().floats("next"), [None, Some(2.5)]);
    assert_eq!(project.train().floats("hour"), [None, Some(5.0)]);
}

#[test]
fn a_url_in_an_expression_is_served_as_it_was_written() {
    let steps = "derive: {is_ad: \"url = 'https://me@shop.test/?from=ad'\"}";
    let project = Project::new(&(pipeline("data/", steps, "shuffle: false") + "# https://me:secret@host.test/\n"));
    project.write("data/0", &[("url", text("https://me@shop.test/?from=ad https://shop.test/"))]);
    project.run("");
    assert_eq!(project.run("")["committed"], false);
    project.expect("transform out data/0.parquet -o encoded", 0);
    assert_eq!(project.train().column("is_ad"), "true false");
    let encoding = shardmill::Encoder::open(project.path("out"), None).unwrap().current();
    let row = encoding.encode([("url", "https://me@shop.test/?from=ad".into())]).unwrap();
    assert_eq!(row[1], true.into());
    assert!(
        crate::tables::tree(&project.path("out"))
            .values()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains("secret"))
    );
}

#[test]
fn lists_that_were_saved_as_text_are_read_by_a_cast() {
    let project = Project::with_steps(
        "cast: {columns: ids, dtype: list<int32>}, cast: {columns: tags, dtype: 'string[]'}, \
         derive: {last: 'cast(scores as double[])[-1]'}",
    );
    project.put(
        "data/0.csv",
        "ids,tags,scores\n\"[1, 2]\",\"['a', \"\"it's\"\"]\",[0.5 1.5]\n[],\"[\"\"\\u00e9\"\", null]\",[2.]\n,[New York],[]\n",
    );
    project.run("");
    let rows = project.train();
    assert_eq!(rows.data_type("ids"), "List(Int32)");
    assert_eq!(rows.words("ids")[..2], ["[1,2]", "[]"]);
    assert_eq!(rows.words("tags"), ["[a,it's]", "[é,]", "[New York]"]);
    assert_eq!(rows.floats("last"), [Some(1.5), Some(2.0), None]);
    project.put("data/1.csv", "ids,tags,scores\n[],[None 'a' nan None 'b' None],[]\n[],[None of these],[]\n");
    project.run("");
    assert_eq!(project.train().words("tags")[3..], ["[,a,,,b,]", "[None of these]"]);
    project.put("data/1.csv", "ids,tags,scores\n[1 2 ... 9],[],[]\n");
    project.refuses("", 1, &["1.csv", "`ids`", "[1 2 ... 9]"]);
}

#[test]
fn the_reference_page_is_what_the_command_prints() {
    let (page, _) = Project::with_steps("").expect("functions", 0);
    let kept = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/functions.md")).unwrap();
    assert_eq!(page, kept, "write it again with `shardmill functions > docs/reference/functions.md`");
}

#[test]
fn init_proposes_the_parts_of_times_and_the_fields_of_structs() {
    let project = Project::with_steps("");
    let line = |row: u32| {
        format!(
            r#"{{"seen at": "2024-03-0{row} 1{row}:00:00", "device": {{"os": "os{}", "screen": {{"width": {row}.5}}}}}}"#,
            row % 2
        )
    };
    project.put("data/0.jsonl", (1..5).map(line).collect::<Vec<_>>().join("\n"));
    let (proposed, _) = project.expect("init data", 0);
    assert_mentions(
        &proposed,
        &[r#""seen at_hour": "hour(try_cast(\"seen at\" as timestamptz))""#, "device_os: device.os"],
    );
    project.edit(&proposed);
    project.run("");
    assert_eq!(project.vocabulary("seen at_hour"), "11:1 12:1 13:1 14:1");
    assert_eq!(project.vocabulary("device_os"), "os0:2 os1:2");
    assert_eq!(project.train().data_type("device_screen_width"), "Float32");
}

#[test]
fn init_takes_numbers_since_1970_for_times_and_codes_for_categories() {
    let project = Project::with_steps("");
    let header = "timestamp,createdAt,date,hour_ts,runtime,watch_time,flight_number";
    let rows = "1735497005,1735497005000.0,2024010100,2401011200,1735497005,12,4410\n\
                1735500605,1735504205000.5,2024010123,2401012359,1735497006,300,17";
    project.put("data/0.csv", format!("{header}\n{rows}\n"));
    project.edit(&project.expect("init data", 0).0);
    project.run("");
    assert_eq!(project.vocabulary("timestamp_hour"), "18:1 19:1");
    assert_eq!(project.vocabulary("createdAt_hour"), "18:1 20:1");
    assert_eq!(project.vocabulary("flight_number"), "17:1 4410:1");
    let types =
        ["timestamp", "date", "hour_ts", "runtime", "watch_time"].map(|column| project.train().data_type(column));
    assert_eq!(types, ["Int64", "Float32", "Float32", "Float32", "Float32"]);
}
