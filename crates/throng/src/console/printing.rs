//! The `admin` command's answers, for people.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

/// Players choose some of this text, so nothing in it may steer the terminal.
fn text(value: &Value) -> String {
    let plain = match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    plain.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn scaled(value: &Value, factor: f64, decimals: usize) -> String {
    value.as_f64().map_or("-".into(), |value| format!("{:.decimals$}", value * factor))
}

fn megabits(bytes_per_s: &Value) -> String {
    scaled(bytes_per_s, 8e-6, 2)
}

fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter([heads.map(String::from)].into_iter().chain(rows));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        String::from_iter(row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "))).trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}

pub fn status(cluster: &Value) -> String {
    let row = |name: String, standing: String, shards: &Value, figures: &Value, url: String| {
        let spread = |of: &Value| format!("{}/{}", scaled(&of["p50"], 1.0, 1), scaled(&of["p99"], 1.0, 1));
        [
            name,
            standing,
            text(&figures["players"]),
            text(shards),
            spread(&figures["tick_ms"]),
            spread(&figures["round_trip_ms"]),
            megabits(&figures["sent_bytes_per_s"]),
            scaled(&figures["headroom"], 100.0, 0),
            url,
        ]
    };
    let nodes = items(&cluster["nodes"]).map(|node| {
        let standing = if node["figures"].is_null() { "silent".into() } else { text(&node["standing"]) };
        let role = if node["is_controller"] == true { ", controller" } else { "" };
        row(text(&node["id"]), standing + role, &node["shards"], &node["figures"], text(&node["url"]))
    });
    let totals = &cluster["totals"];
    let all = row("all".into(), String::new(), &Value::Null, totals, String::new());
    let heads = ["NODE", "STANDING", "PLAYERS", "SHARDS", "TICK MS", "TRIP MS", "MBIT/S", "HEADROOM %", "URL"];
    let instances = items(&cluster["instances"]).map(|it| [text(&it["name"]), text(&it["players"])]);
    format!(
        "{}\n\n{}\n\n{} hosts relay for {} players, and save {} Mbit/s and {} cores: {} a month at this rate.",
        table(heads, nodes.chain([all])),
        table(["INSTANCE", "PLAYERS"], instances),
        totals["hosts"],
        totals["relayed"],
        megabits(&totals["saved_bytes_per_s"]),
        scaled(&totals["saved_cores"], 1.0, 2),
        scaled(&totals["saved_money_per_month"], 1.0, 2),
    )
}

pub fn hosts(cluster: &Value) -> String {
    let hosts = items(&cluster["nodes"]).flat_map(|node| items(&node["hosts"]).map(move |host| (node, host)));
    let row = |(node, host): (&Value, &Value)| {
        [
            text(&node["id"]),
            text(&host["address"]),
            text(&host["account"]),
            megabits(&host["upload_bytes_per_s"]),
            scaled(&host["round_trip_ms"], 1.0, 1),
            text(&host["rider_count"]),
            text(&host["thinking_shards"]),
            Vec::from_iter(items(&host["instances"]).map(text)).join(" "),
        ]
    };
    table(["NODE", "HOST", "ACCOUNT", "UPLOAD MBIT/S", "TRIP MS", "RIDERS", "THINKS FOR", "RUNS"], hosts.map(row))
}

pub fn shards(map: &Value) -> String {
    let row = |shard: &Value| {
        let cells = format!("{}-{}", shard["start"], shard["end"].as_u64().unwrap_or(1).saturating_sub(1));
        [cells, text(&shard["owner"]), text(&shard["players"]), text(&shard["others"]), text(&shard["pinned_s"])]
    };
    table(["CELLS", "NODE", "PLAYERS", "OTHERS", "PINNED S"], items(&map["shards"]).map(row))
}

pub fn events(game: &Value) -> String {
    let row = |event: &Value| ["name", "details", "description"].map(|key| text(&event[key]));
    table(["EVENT", "DETAILS", "WHAT IT DOES"], items(&game["events"]).map(row))
}

pub fn players(found: &Value) -> String {
    let row = |player: &Value| {
        let marks = [("online", player["is_online"] == true), ("guest", player["is_guest"] == true)];
        let marks = marks.into_iter().chain([("banned", !player["ban"].is_null())]);
        let state = Vec::from_iter(marks.filter_map(|(mark, holds)| holds.then_some(mark))).join(", ");
        [text(&player["id"]), text(&player["name"]), state]
    };
    table(["ID", "NAME", "STATE"], items(&found["players"]).map(row))
}

pub fn audit(log: &Value) -> String {
    let row = |entry: &Value| {
        let at = UNIX_EPOCH + Duration::from_millis(entry["at"].as_u64().unwrap_or_default().min(1 << 47));
        let [id, action, target, address, detail] =
            ["id", "action", "target", "address", "detail"].map(|key| text(&entry[key]));
        [id, humantime::format_rfc3339_seconds(at).to_string(), action, target, address, detail]
    };
    table(["ID", "WHEN", "ACTION", "TARGET", "FROM", "DETAIL"], items(&log["entries"]).map(row))
}

/// Any object, a member to a line.
pub fn record(record: &Value) -> String {
    let members = record.as_object().into_iter().flatten();
    let lines = Vec::from_iter(members.map(|(name, value)| format!("{name}: {}", text(value))));
    if lines.is_empty() { "done".into() } else { lines.join("\n") }
}
