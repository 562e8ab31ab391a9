//! The `doctor` command: it checks what `serve` would need with the same flags, whether or not a server is running.

mod certificates;
mod machine;
mod ports;
mod services;

use std::fmt::Display;
use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::serve::{self, Settings};
use crate::{Launch, process};

#[derive(clap::Args)]
#[group(id = "doctor")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// The server would run, but not as a public one should.
    Warning,
    /// It would not start, or players could not play, or data could be lost.
    Problem,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    level: Level,
    finding: String,
    remedy: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, check: &'static str, finding: impl Display) {
        self.0.push(Finding { check, level: Level::Ok, finding: finding.to_string(), remedy: None });
    }

    fn warning(&mut self, check: &'static str, finding: impl Display, remedy: impl Display) {
        self.judge(check, Level::Warning, finding, remedy);
    }

    fn problem(&mut self, check: &'static str, finding: impl Display, remedy: impl Display) {
        self.judge(check, Level::Problem, finding, remedy);
    }

    /// The remedy is left out if all is well.
    fn judge(&mut self, check: &'static str, level: Level, finding: impl Display, remedy: impl Display) {
        let remedy = (level != Level::Ok).then(|| remedy.to_string());
        self.0.push(Finding { check, level, finding: finding.to_string(), remedy });
    }

    fn count(&self, level: Level) -> usize {
        self.0.iter().filter(|finding| finding.level == level).count()
    }
}

fn warning_if(holds: bool) -> Level {
    if holds { Level::Warning } else { Level::Ok }
}

impl Display for Findings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for Finding { check, level, finding, remedy } in &self.0 {
            let level = match level {
                Level::Ok => "ok",
                Level::Warning => "WARNING",
                Level::Problem => "PROBLEM",
            };
            writeln!(f, "{level:<8} {check:<12} {finding}")?;
            remedy.iter().try_for_each(|remedy| writeln!(f, "{:<21} -> {remedy}", ""))?;
        }
        write!(f, "Problems: {}. Warnings: {}.", self.count(Level::Problem), self.count(Level::Warning))
    }
}

pub fn run<G: Launch>(args: Args) -> Result<()> {
    report(Settings::new::<G>(args.serve), args.json)
}

fn report(settings: Result<Settings>, is_json: bool) -> Result<()> {
    let mut findings = Findings::default();
    match settings {
        Ok(settings) => process::block_on(examine(&settings, &mut findings))?,
        Err(error) => findings.problem("settings", format!("{error:#}"), "mend that setting, and run this again"),
    }
    let (problems, warnings) = (findings.count(Level::Problem), findings.count(Level::Warning));
    let json = serde_json::json!({"problems": problems, "warnings": warnings, "findings": findings.0});
    writeln!(stdout(), "{}", if is_json { &json as &dyn Display } else { &findings }).ok();
    ensure!(problems == 0, "the server is not ready");
    Ok(())
}

async fn examine(settings: &Settings, findings: &mut Findings) {
    ports::check(settings, findings).await;
    certificates::check(settings, findings).await;
    machine::check(settings, findings);
    services::check(settings, findings).await;
}
