//! `stats.json`: for each split and column, the values in use and the running ones.

use serde_json::{Map, Value, json};

use crate::model::state::{Split, State, embedding_dim};
use crate::sink::json_bytes;

pub(crate) const PATH: &str = "stats.json";

pub(crate) fn file(state: &State) -> Vec<u8> {
    let split = |split: &Split| {
        // What is counted before a sequence are its events.
        let rows = if state.sequence.is_some() { state.rows_of(&split.name) } else { split.running.rows };
        (split.name.clone(), json!({"rows": rows, "fit": split.fit, "columns": columns(state, split)}))
    };
    let splits: Map<_, _> = state.splits.iter().map(split).collect();
    json_bytes(&json!({"generation": state.generation, "version": state.version, "splits": splits}))
}

fn columns(state: &State, split: &Split) -> Map<String, Value> {
    let mut columns = Map::new();
    let mut running = split.running.clone();
    let mut add = |name: &str, about: Value| {
        // A column that is fitted twice appears again as `name#2`.
        let key = (1..)
            .map(|turn| if turn == 1 { name.to_owned() } else { format!("{name}#{turn}") })
            .find(|key| !columns.contains_key(key));
        columns.insert(key.unwrap_or_default(), about);
    };
    for (index, statistic) in state.statistics.iter().enumerate() {
        let moments = running.moments_at(index);
        let mut running = json!({
            "count": moments.count(), "mean": moments.mean(), "std": moments.std(),
            "min": moments.range().map(|range| range.0), "max": moments.range().map(|range| range.1),
            "nulls": moments.missing(), "infinite": moments.infinite(),
        });
        let mut in_use = if statistic.given.is_empty() { json!(statistic.in_use) } else { json!(statistic.given) };
        if let Some((own, now)) = statistic.median.and_then(|table| state.tables[table].medians) {
            in_use["median"] = json!(own);
            running["median"] = if split.fit { json!(now) } else { json!(null) };
        }
        if let Some(boundaries) = statistic.median.and_then(|table| state.tables[table].boundaries.as_ref()) {
            in_use["boundaries"] = json!(boundaries);
        }
        add(&statistic.name, json!({"step": statistic.step, "in_use": in_use, "running": running}));
    }
    let out_of_vocabulary = state.out_of_vocabulary(&split.name, u64::MAX);
    for (index, vocabulary) in state.vocabularies.iter().enumerate() {
        let cells = running.cells_at(index);
        let written = out_of_vocabulary.get(vocabulary.name.as_str()).unwrap_or(&0);
        let in_use =
            json!({"cardinality": vocabulary.cardinality, "embedding_dim": embedding_dim(vocabulary.cardinality)});
        let running = json!({"count": cells.present, "nulls": cells.missing, "out_of_vocabulary": written});
        add(&vocabulary.name, json!({"step": "categorify", "in_use": in_use, "running": running}));
    }
    columns
}
