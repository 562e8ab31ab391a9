//! The `migrate` command.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;

use crate::{backup, process};

#[derive(clap::Args)]
pub struct Args {
    /// The data folder to read. It is left as it is
    #[arg(long, value_name = "DIR", default_value = "throng-data")]
    data: PathBuf,
    /// The empty database to fill, as postgres://USER:PASSWORD@HOST:PORT/NAME
    #[arg(long, value_name = "URL")]
    database: String,
}

pub fn run(Args { data, database }: Args) -> Result<()> {
    let rows = backup::list(&process::block_on(throng_store::move_world(&data, &database))??);
    let advice = "Serve it with --database from now on: the folder will not follow it.";
    // The world has moved even if nobody reads this.
    writeln!(stdout(), "Copied and verified these rows:\n{rows}{advice}").ok();
    Ok(())
}
