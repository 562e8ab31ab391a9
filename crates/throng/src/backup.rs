//! The `backup` and `restore` commands.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Map, Value, json};
use throng_store::{BackedUp, Location, Restored, RowCounts};

use crate::serve;

#[derive(clap::Args)]
pub struct Args {
    /// The backup
    file: PathBuf,
    /// The world's data folder [default: throng-data]
    #[arg(long, value_name = "DIR", conflicts_with = "database")]
    data: Option<PathBuf>,
    /// Or its database, as postgres://USER:PASSWORD@HOST:PORT/NAME
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// Or the server's configuration file, which names one of those
    #[arg(long, value_name = "FILE", conflicts_with_all = ["data", "database"])]
    config: Option<PathBuf>,
    /// Go ahead if there is a backup or a world in the way. A world is set aside, not deleted
    #[arg(long)]
    replace: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    fn location(&self) -> Result<Location> {
        match &self.config {
            Some(config) => serve::configured_location(config),
            None => Ok(serve::location(self.data.clone(), self.database.clone())),
        }
    }

    /// The work is done even if nobody reads this.
    fn report(&self, rows: &RowCounts, mut facts: Value, summary: &str) {
        facts["rows"] = Map::from_iter(rows.iter().map(|(table, rows)| (table.clone(), json!(rows)))).into();
        let text = if self.json { facts.to_string() } else { format!("{}{summary}", list(rows)) };
        writeln!(stdout(), "{text}").ok();
    }
}

pub fn list(rows: &RowCounts) -> String {
    rows.iter().map(|(table, rows)| format!("{rows:>10}  {table}\n")).collect()
}

pub fn back_up(args: Args) -> Result<()> {
    let (source, file) = (args.location()?, &args.file);
    let BackedUp { rows, left_out } = crate::process::block_on(throng_store::back_up(&source, file, args.replace))??;
    if !left_out.is_empty() {
        writeln!(stderr(), "warning: left out the tables that are not Throng's: {}", left_out.join(", ")).ok();
    }
    let (bytes, file) = (file.metadata()?.len(), file.display().to_string());
    let summary = format!("Backed up {source} to {file} ({bytes} bytes). It holds secrets, so keep it private.");
    args.report(&rows, json!({"file": file, "bytes": bytes, "left_out": left_out}), &summary);
    Ok(())
}

pub fn restore(args: Args) -> Result<()> {
    let target = args.location()?;
    let Restored { rows, set_aside } =
        crate::process::block_on(throng_store::restore(&args.file, &target, args.replace))??;
    let former = set_aside.iter().map(|place| format!(" The world that was there is now in {place}."));
    args.report(&rows, json!({"set_aside": set_aside}), &format!("Restored to {target}.{}", String::from_iter(former)));
    Ok(())
}
