//! `join_groupby`, `target_encode` and `fill_median`.

use crate::project::{Project, pipeline};
use crate::tables::{assert_close, floats, ints, lists, text, typed};

fn with_test_split(steps: &str) -> Project {
    Project::new(&format!(
        "inputs: {{train: train/, test: test/}}\nsteps: [{steps}]\noutput: {{path: out, shuffle: false}}"
    ))
}

#[test]
fn null_is_a_group_and_no_value() {
    let project = with_test_split(
        "join_groupby: {columns: k, cont_cols: n, stats: [count, sum, mean, std, min, max], name_sep: .}",
    );
    project.write("train/a", &[("k", text("a a a - b")), ("n", typed("Int16", "1 - 4 7 -"))]);
    project.write("test/a", &[("k", text("new a"))]);
    project.run("");
    let train = project.train();
    assert_eq!(
        ["k.count", "k.n.sum", "k.n.mean", "k.n.min"].map(|name| train.column(name)),
        ["3 3 3 1 1", "5 5 5 7 -", "2.5 2.5 2.5 7.0 -", "1 1 1 7 -"]
    );
    assert_close(train.floats("k.n.std")[2..].to_vec(), [Some(4.5f64.sqrt()), None, None]);
    assert_eq!(["k.count", "k.n.max", "k.n.mean"].map(|name| train.data_type(name)), ["Int32", "Int16", "Float32"]);
    assert_eq!([project.split("test").column("k.count"), project.split("test").column("k.n.max")], ["0 3", "- 4"]);
}

#[test]
fn what_is_in_use_stays_while_the_running_statistics_follow_the_files() {
    let project = Project::with_steps("join_groupby: {columns: [[k, j]], cont_cols: x, stats: [max]}");
    let write = |name, k, x| project.write(name, &[("k", text(k)), ("j", ints([1, 1])), ("x", typed("Float64", x))]);
    write("data/1", "a b", "9 -");
    project.run("");
    write("data/2", "a b", "1 2");
    project.remove("data/1");
    project.run("");
    assert_eq!(project.train().column("k_j_x_max"), "9.0 2.0");
    let running = project.table("out/categories/cat_stats.k_j.parquet/part.0");
    assert_eq!([running.names(), running.column("k_j_x_max")], ["k j k_j_count k_j_x_max", "1.0 2.0"]);
    assert_eq!(project.table("out/categories/in_use.k_j").column("k_j_x_max"), "9.0 2.0");
    project.run("--refit");
    assert_eq!(project.train().column("k_j_x_max"), "1.0 2.0");
}

#[test]
fn a_sum_never_wraps() {
    let project = Project::with_steps("join_groupby: {columns: k, cont_cols: n, stats: sum}");
    project.write("data/a", &[("k", text("a a")), ("n", typed("Int8", "100 100"))]);
    project.refuses("", 2, &["`k_n_sum`", "int8", "`cast`"]);
}

#[test]
fn folds_hide_a_rows_own_label_in_fitted_splits_alone() {
    let project = with_test_split("target_encode: {columns: k, target: y, p_smooth: 0, target_mean: -1}");
    project.write(
        "train/a",
        &[("k", text(&format!("alone {}", "a ".repeat(30)))), ("y", ints((0..31).map(|row| row * row)))],
    );
    project.write("test/a", &[("k", text("alone a new"))]);
    project.run("");
    assert_close(project.split("test").floats("TE_k_y"), [0.0, 9455.0 / 30.0, -1.0]);

    let encoded = project.train().floats("TE_k_y");
    assert_eq!(encoded[0], Some(-1.0));
    let mut folds = encoded[1..].to_vec();
    folds.sort_by(|a, b| a.partial_cmp(b).unwrap());
    folds.dedup();
    assert_eq!(folds.len(), 3);
    for fold in folds {
        let others: Vec<f64> = (1..31).filter(|&row| encoded[row] != fold).map(|row| (row * row) as f64).collect();
        assert_close(vec![fold], [others.iter().sum::<f64>() / others.len() as f64]);
    }
    project.run("--reshuffle --workers 3");
    assert_eq!(project.train().floats("TE_k_y"), encoded);
}

#[test]
fn fitted_values_carry_over_to_another_dataset() {
    let steps = |[normal, range, median, stats, encoded]: [&str; 5]| {
        format!(
            "join_groupby: {{columns: k, cont_cols: x, stats: [count, mean], {stats}}}, \
             target_encode: {{columns: j, target: y, kfold: 1, p_smooth: 2, {encoded}}}, fill_median: {{columns: x, {median}}}, \
             normalize: {{columns: x, {normal}}}, normalize_min_max: {{columns: y, {range}}}"
        )
    };
    let first = Project::with_steps(&steps([""; 5]));
    first.write(
        "data/a",
        &[("k", text("a a -")), ("j", text("a a -")), ("x", typed("Float64", "1 3 5")), ("y", ints([0, 4, 2]))],
    );
    first.run("");
    let file =
        |name: &str| format!("fitted: '{}'", first.path(&format!("out/categories/cat_stats.{name}.parquet")).display());
    let given =
        ["fitted: {x: {mean: 3, std: 2}}", "fitted: {min: 0, max: 4}", "fitted: {x: 3}", &file("k"), &file("j")];
    let second = Project::with_steps(&steps(given));
    second.write(
        "data/a",
        &[("k", text("new a -")), ("j", text("new a -")), ("x", typed("Float64", "- 9 7")), ("y", ints([8, 1, 1]))],
    );
    second.run("");
    first.result(&format!("transform out {} -o encoded", second.path("data").display()));
    assert_eq!(second.table("out/train/part-00001-00000").0, first.table("encoded/part-00000").0);
    assert_eq!([second.train().column("x"), second.train().column("k_count")], ["0.0 3.0 2.0", "0 2 1"]);
}

#[test]
fn the_median_is_exact_across_files_and_lists() {
    let project =
        Project::with_steps("cast: {columns: l, dtype: int32}, fill_median: {columns: [x, l], add_binary_cols: true}");
    project.write("data/a", &[("x", typed("Int64", "1 2 3 -")), ("l", lists("1,- . 5 null"))]);
    project.write("data/b", &[("x", ints([10, 20, 30])), ("l", lists("9 9 -"))]);
    project.run("");
    assert_eq!(project.train().column("x"), "1.0 2.0 3.0 6.5 10.0 20.0 30.0");
    assert_eq!(project.train().words("l")[0], "[1.0,7.0]");
    project.write("data/b", &[("x", ints([None])), ("l", lists("9"))]);
    project.run("");
    let about = &project.json("stats")["splits"]["train"]["columns"]["x"];
    assert_eq!([&about["in_use"]["median"], &about["running"]["median"]], [6.5, 2.0]);
}

#[test]
fn a_constant_column_lies_in_the_middle_of_its_range() {
    let project = Project::with_steps("normalize_min_max: {columns: [x, k]}");
    project.write("data/a", &[("x", ints([2, 4, 10])), ("k", floats([Some(0.0), None, Some(0.0)]))]);
    project.run("");
    assert_eq!([project.train().column("x"), project.train().column("k")], ["0.0 0.25 1.0", "0.5 - 0.5"]);
}

#[test]
fn fitted_values_survive_the_absence_of_their_step() {
    let steps = "join_groupby: {columns: k}, normalize: {columns: x}";
    let project = Project::with_steps(steps);
    project.write("data/a", &[("k", text("a a a")), ("x", ints([1, 2, 3]))]);
    project.run("");
    project.write("data/b", &[("k", text("a")), ("x", ints([9]))]);
    for steps in ["", steps] {
        project.edit(&pipeline("data/", steps, "shuffle: false"));
        project.run("");
    }
    assert_eq!([project.train().column("k_count"), project.train().column("x")], ["3 3 3 3", "-1.0 0.0 1.0 7.0"]);
}

#[test]
fn an_edit_fits_only_the_statistics_that_it_adds() {
    let steps = |measured: &str, stats: &str| {
        let groups = format!("join_groupby: {{columns: g, cont_cols: [{measured}], stats: [{stats}]}}");
        let targets = format!("target_encode: {{columns: g, target: [{measured}], kfold: 1, p_smooth: 0}}");
        let later = "copy: {columns: g_x_mean, name: z}, normalize_min_max: {columns: z}";
        pipeline("data/", &format!("{groups}, {targets}, {later}"), "shuffle: false")
    };
    let project = Project::new(&steps("x", "count, mean"));
    let write =
        |name, g, x| project.write(name, &[("g", text(g)), ("x", typed("Float64", x)), ("y", typed("Int64", x))]);
    write("data/1", "a b", "2 4");
    project.run("");
    write("data/2", "a a b c", "4 6 4 9");
    project.run("");
    let columns = |names: &[&str]| names.iter().map(|name| project.train().column(name)).collect::<Vec<_>>();
    let old = ["g_count", "g_x_mean", "TE_g_x", "z"];
    let before = columns(&old);
    assert_eq!(before[1], "2.0 4.0 2.0 2.0 4.0 9.0");

    project.edit(&steps("y, x", "count, mean, var, max"));
    for flags in ["--workers 3", "--reshuffle --workers 1"] {
        project.run(flags);
        assert_eq!(columns(&old), before);
        let added = columns(&["g_x_var", "g_x_max", "g_y_mean"]);
        assert_eq!(added, ["4.0 0.0 4.0 4.0 0.0 -", "6.0 4.0 6.0 6.0 4.0 9.0", "4.0 4.0 4.0 4.0 4.0 9.0"]);
    }
    project.result("transform out data -o again");
    assert_eq!(project.table("again/part-00000").column("g_x_var"), project.train().column("g_x_var"));
    project.edit(&steps("x", "count, mean"));
    project.run("");
    assert_eq!(columns(&old), before);
    project.run("--refit");
    assert_eq!(project.train().column("g_x_mean"), "4.0 4.0 4.0 4.0 4.0 9.0");
}

#[test]
fn a_statistic_is_the_same_when_it_comes_back_or_changes_steps() {
    let step = |measured: &str, stats: &str| {
        format!("join_groupby: {{columns: g, cont_cols: [{measured}], stats: [{stats}]}}")
    };
    let apart = format!("{}, {}", step("x", "mean, max"), step("y", "mean, max"));
    let project = Project::with_steps(&apart);
    for (name, value) in [("data/1", 1), ("data/2", 9)] {
        project.write(name, &[("g", text("a")), ("x", ints([value])), ("y", ints([2 * value]))]);
        project.run("");
    }
    let whole = step("x, y", "mean, max");
    for between in [&whole, &step("x", "mean"), &step("y", "min"), &apart, "drop: {columns: x}"] {
        for steps in [between, &whole] {
            project.edit(&pipeline("data/", steps, "shuffle: false"));
            project.run("");
        }
        let found = ["g_x_mean", "g_x_max", "g_y_mean", "g_y_max"].map(|name| project.train().column(name));
        assert_eq!(found, ["1.0 1.0", "1 1", "2.0 2.0", "2 2"], "{between}");
    }
}
