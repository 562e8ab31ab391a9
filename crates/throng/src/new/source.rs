//! Where a new game gets Throng from, since no registry has it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml::{Table, Value};

/// The folder of the crate `throng`, as this program was built.
const BUILT_IN: &str = env!("CARGO_MANIFEST_DIR");

pub enum Source {
    Git {
        url: String,
        commit: Option<String>,
    },
    /// Each crate's folder. Those that `cargo package` made look for each other in the registry.
    Folders {
        crates: BTreeMap<String, String>,
        are_packaged: bool,
    },
}

impl Source {
    pub fn of_this_program() -> Result<Self> {
        let own = Path::new(BUILT_IN);
        let found = own.ancestors().nth(2).and_then(Self::cargos_checkout).or_else(|| Self::within(own.parent()?));
        found.with_context(|| {
            format!("this program's source is no longer at {BUILT_IN}. Where is Throng? Add --throng PATH or --throng GIT_URL")
        })
    }

    pub fn named(given: &str) -> Result<Self> {
        if given.contains("://") {
            return Ok(Self::Git { url: given.into(), commit: None });
        }
        let Ok(folder) = Path::new(given).canonicalize() else {
            // Git's short form for SSH, `user@host:path`, which Cargo does not take.
            let short = given.split_once(':').filter(|(host, _)| host.contains('@'));
            let (host, path) = short.with_context(|| format!("--throng {given} is neither a folder nor a Git URL"))?;
            return Self::named(&format!("ssh://{host}/{}", path.trim_start_matches('/')));
        };
        ensure!(folder.to_str().is_some(), "Cargo cannot name {}, which is not UTF-8", folder.display());
        let found = [folder.join("crates"), folder.clone(), folder.with_file_name("")]
            .into_iter()
            .find_map(|it| Self::within(&it));
        found.with_context(|| format!("{given} holds neither Throng's repository nor its unpacked crates"))
    }

    /// `cargo install --git` builds in `git/checkouts/NAME/COMMIT`, which Cargo may delete. `git/db/NAME` knows the URL.
    fn cargos_checkout(root: &Path) -> Option<Self> {
        let (repository, checkouts) =
            (root.parent()?, root.parent()?.parent().filter(|it| it.ends_with("git/checkouts"))?);
        let fetched = checkouts.with_file_name("db").join(repository.file_name()?).join("FETCH_HEAD");
        let url = fs::read_to_string(fetched).ok()?.split_whitespace().find(|word| word.contains("://"))?.into();
        Some(Self::Git { url, commit: Some(root.file_name()?.to_str()?.into()) })
    }

    /// The crates in a folder, if those that a game needs are among them.
    fn within(folder: &Path) -> Option<Self> {
        let manifests = fs::read_dir(folder).ok()?.flatten().filter_map(|entry| {
            let path = entry.file_name().to_str()?.starts_with("throng").then(|| entry.path())?;
            let manifest: Table = fs::read_to_string(path.join("Cargo.toml")).ok()?.parse().ok()?;
            Some((manifest.get("package")?.get("name")?.as_str()?.to_owned(), path.to_str()?.to_owned()))
        });
        let crates = BTreeMap::from_iter(manifests);
        let are_packaged = Path::new(crates.get("throng")?).join("Cargo.toml.orig").exists();
        crates.contains_key("throng-sim").then_some(Self::Folders { crates, are_packaged })
    }

    /// The value for one of Throng's crates in a manifest. With a `base`, its path starts from there.
    pub fn dependency(&self, name: &str, base: Option<&Path>) -> String {
        let keys = match self {
            Self::Git { url, commit } => vec![("git", Some(url.clone())), ("rev", commit.clone())],
            Self::Folders { crates, .. } => {
                vec![("path", crates.get(name).map(|path| base.map_or_else(|| path.clone(), |base| way(base, path))))]
            }
        };
        Value::Table(keys.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))).collect())
            .to_string()
    }

    /// The section that lets packaged crates find each other, if they need one.
    pub fn patches(&self, base: Option<&Path>) -> String {
        let Self::Folders { crates, are_packaged: true } = self else { return String::new() };
        // Cargo warns of a patch that nothing uses.
        let needed = fs::read_to_string(Path::new(&crates["throng"]).join("Cargo.lock")).ok();
        let is_used = |name: &&String| {
            *name == "throng-sim" || needed.as_ref().is_none_or(|lock| lock.contains(&format!("name = \"{name}\"")))
        };
        let lines = crates.keys().filter(is_used).map(|name| format!("{name} = {}\n", self.dependency(name, base)));
        format!("\n[patch.crates-io]\n{}", String::from_iter(lines))
    }

    /// Its lock file, or for Git this program's.
    pub fn lock(&self) -> Option<String> {
        let own = match self {
            Self::Git { .. } => BUILT_IN,
            Self::Folders { crates, .. } => &crates["throng"],
        };
        Path::new(own).ancestors().take(3).find_map(|folder| fs::read_to_string(folder.join("Cargo.lock")).ok())
    }
}

/// The relative path between two absolute ones.
fn way(from: &Path, to: &str) -> String {
    let climbed = from
        .ancestors()
        .enumerate()
        .find_map(|(steps, shared)| Some("../".repeat(steps) + Path::new(to).strip_prefix(shared).ok()?.to_str()?));
    climbed.unwrap_or_else(|| to.into())
}
