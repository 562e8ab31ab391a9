mod bot;
mod rules;
#[cfg(test)]
mod tests;

use throng::bot::Behaviour;
use throng::{Launch, Page, Workload};

use rules::Hoard;

impl Launch for Hoard {
    const NAME: &str = "{{name}}";
    const PAGE: Page = throng::page!("$CARGO_MANIFEST_DIR/web");
    const BEHAVIOURS: &[Behaviour<Self>] = &[Behaviour { name: "gather", needs_view: true, create: bot::create }];

    fn new(_: Option<Workload>) -> Self {
        Self
    }
}

fn main() -> std::process::ExitCode {
    throng::main::<Hoard>()
}
