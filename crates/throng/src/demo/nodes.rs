//! The demo's nodes, each a process of this program.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};

use super::lock;

pub const NODES_MAX: u16 = 8;

struct Node {
    machine: String,
    /// `None` until it is ready.
    url: Option<String>,
    child: Child,
}

impl Drop for Node {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub struct Nodes {
    program: PathBuf,
    data: PathBuf,
    directory: SocketAddr,
    token: String,
    pub secret: String,
    started: AtomicU32,
    running: Mutex<Vec<Node>>,
}

impl Nodes {
    pub fn new(data: &Path, directory: SocketAddr, token: &str) -> Result<Self> {
        Ok(Self {
            program: std::env::current_exe().context("cannot find this program's file")?,
            data: data.into(),
            directory,
            token: token.into(),
            secret: hex::encode(rand::random::<[u8; 32]>()),
            started: AtomicU32::new(0),
            running: Mutex::default(),
        })
    }

    /// Without those that have drained.
    fn running(&self) -> MutexGuard<'_, Vec<Node>> {
        let mut running = lock(&self.running);
        running.retain_mut(|node| matches!(node.child.try_wait(), Ok(None)));
        running
    }

    /// Of those that are ready, oldest first.
    pub fn urls(&self) -> Vec<String> {
        self.running().iter().filter_map(|node| node.url.clone()).collect()
    }

    fn command(&self, machine: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["serve", "--in-demo", "--listen", "127.0.0.1:0", "--threads", "1", "--allow-hosts"]);
        command.args(["--log-level", "error", "--machine", machine, "--etcd", &format!("http://{}", self.directory)]);
        command.arg("--data").arg(&self.data).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Settings that are meant for a real server must not reach these.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"THRONG_")) {
            command.env_remove(name);
        }
        command.env("THRONG_ADMIN_TOKEN", &self.token).env("THRONG_CLUSTER_SECRET", &self.secret);
        // Out of reach of Ctrl-C, at which they would all start to drain.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    }

    /// Starts one more, and gives its machine's name once it is ready.
    pub async fn add(&self) -> Result<String> {
        let (machine, output) = {
            let mut running = self.running();
            ensure!(running.len() < NODES_MAX.into(), "the demo runs at most {NODES_MAX} nodes");
            let machine = format!("demo-{}", self.started.fetch_add(1, Relaxed) + 1);
            let mut child = self.command(&machine).spawn().context("cannot start a node")?;
            let output = child.stdout.take().expect("it is piped");
            running.push(Node { machine: machine.clone(), url: None, child });
            (machine, output)
        };
        let line = tokio::task::spawn_blocking(|| BufReader::new(output).lines().next()).await?;
        let line = line.with_context(|| format!("{machine} ended before it was ready"))??;
        if let Some(node) = self.running().iter_mut().find(|node| node.machine == machine) {
            node.url = line.rsplit(' ').next().map(String::from);
        }
        Ok(machine)
    }

    /// With no warning, as by `kill -9`.
    pub fn kill(&self, machine: &str) -> Result<()> {
        let mut running = self.running();
        let index = running.iter().position(|node| node.machine == machine);
        let index = index.with_context(|| format!("no node is running on {machine:?}"))?;
        let has_heir = running.iter().any(|node| node.machine != machine && node.url.is_some());
        ensure!(has_heir, "that is the last node: add another first");
        running.remove(index);
        Ok(())
    }

    pub fn kill_all(&self) {
        self.running().clear();
    }
}

/// Ends a node's process when the demo's does, however that ends, since its input is then closed.
pub fn end_with_parent() {
    std::thread::spawn(|| {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
        std::process::exit(1);
    });
}
