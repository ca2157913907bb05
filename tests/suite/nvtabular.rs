//! The equivalents that `docs/guides/nvtabular.md` gives for NVTabular's operators on schemas and on pairs of vectors.

use serde_json::{Value, json};

use crate::project::{Project, pipeline};
use crate::tables::{assert_close, floats, ints, lists, text};

fn feature(project: &Project, name: &str) -> Value {
    let schema = project.json("train/.merlin/schema");
    schema["feature"].as_array().unwrap().iter().find(|feature| feature["name"] == name).unwrap().clone()
}

#[test]
fn value_count_puts_the_range_of_the_lengths_into_the_merlin_schema() {
    let project = Project::with_steps(
        "categorify: {columns: tags}, copy: {columns: tags, name: padded}, \
         list_slice: {columns: padded, start: 0, end: 2, pad: true}, value_count: {columns: [tags, padded]}",
    );
    let shape = |name: &str| {
        let feature = feature(&project, name);
        json!([feature["valueCount"], feature["annotation"]["extraMetadata"][0]["is_ragged"]])
    };
    project.write("data/0", &[("tags", lists("a b,c"))]);
    project.write("data/1", &[("tags", lists("a,b,c"))]);
    project.run("");
    assert_eq!(shape("tags"), json!([{"min": "1", "max": "3"}, true]));
    assert_eq!(shape("padded"), json!([{"min": "2", "max": "2"}, false]));
    project.remove("data/1");
    project.run("--drop-missing");
    assert_eq!(shape("tags"), json!([{"min": "1", "max": "2"}, true]));
}

#[test]
fn column_similarity_is_two_joins_and_an_expression() {
    let project = Project::with_steps(
        "join_external: {path: users.jsonl, on: user}, join_external: {path: items.jsonl, on: item}, \
         derive: {cosine: 'list_cosine_similarity(likes, topics)', inner: 'list_inner_product(likes, topics)'}",
    );
    project.put("users.jsonl", r#"{"user": 1, "likes": [1.0, 0.0]}"#);
    project.put("items.jsonl", "{\"item\": 1, \"topics\": [3.0, 4.0]}\n{\"item\": 2, \"topics\": [0.0, 2.0]}");
    project.write("data/0", &[("user", ints([1, 1, 2])), ("item", ints([1, 2, 1]))]);
    project.run("");
    assert_close(project.train().floats("cosine"), [Some(0.6), Some(0.0), None]);
    assert_close(project.train().floats("inner"), [Some(3.0), Some(0.0), None]);
}

#[test]
fn reduce_dtype_size_is_a_cast_that_refuses_what_does_not_fit() {
    let project = Project::with_steps("cast: {columns: age, dtype: int8}, cast: {columns: price, dtype: float32}");
    project.write("data/0", &[("age", ints([7, 99])), ("price", floats([0.5, 2.0]))]);
    project.run("");
    assert_eq!(["age", "price"].map(|name| project.train().data_type(name)), ["Int8", "Float32"]);
    project.write("data/1", &[("age", ints([300])), ("price", floats([1.0]))]);
    project.refuses("", 1, &["1.parquet", "`age`", "300"]);
}

#[test]
fn drop_low_cardinality_is_a_fit_and_a_drop() {
    let project = Project::with_steps("categorify: {columns: [site, item]}");
    project.write("data/0", &[("site", text("a a a")), ("item", text("x y z"))]);
    project.expect("fit pipeline.yaml", 0);
    let columns = &project.json("stats")["splits"]["train"]["columns"];
    assert_eq!(["site", "item"].map(|name| &columns[name]["in_use"]["cardinality"]), [4, 6]);
    project.edit(&pipeline("data/", "categorify: {columns: [site, item]}, drop: {columns: site}", ""));
    project.run("");
    assert_eq!(project.train().names(), "item");
}

#[test]
fn tags_go_into_the_merlin_schema_and_an_edit_of_them_reads_no_row() {
    let tagged = |tags: &str| pipeline("data/", "categorify: {columns: '*_id'}", &format!("tags: {{{tags}}}"));
    let project = Project::new(&tagged("user: ['user_*'], id: ['*_id'], categorical: user_id"));
    project.write("data/0", &[("user_id", ints([1])), ("item_id", ints([2])), ("user_age", ints([3]))]);
    project.run("");
    let tags = |name: &str| feature(&project, name)["annotation"]["tag"].clone();
    assert_eq!([tags("user_id"), tags("user_age")], [json!(["categorical", "user", "id"]), json!(["user"])]);
    project.edit(&tagged("item: item_id"));
    assert_eq!(project.run("")["rows_read"], 0);
    assert_eq!(tags("item_id"), json!(["categorical", "item"]));
    project.edit(&tagged("item: item"));
    project.refuses("", 2, &["did you mean `item_id`?"]);
}
