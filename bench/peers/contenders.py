"""Installs or builds each server, and measures one run of it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Protocol

from measuring import Failed, Load, Run, await_line, judge, pinned, watch

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "throng"
# uWebSockets.js comes built for only some versions.
NODE_VERSIONS = {"ws": range(22, 100), "uWebSockets": range(24, 26)}
UWEBSOCKETS_TRANSPORT = {"@colyseus/uwebsockets-transport": "0.18.2", "uwebsockets-express": "2.0.4"}


class Contender(Protocol):
    label: str
    """Its name in the results, with the version and transport that were timed."""

    def measure(self, load: Load, seconds: float) -> Run: ...


def build(target: str, *arguments: str | Path) -> str:
    """Returns the path of a program that cargo builds for release."""
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", *arguments]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return next(made["executable"] for made in messages if made.get("executable") and made["target"]["name"] == target)


def measure_peer(load: Load, seconds: float, warm_up_s: float, serve: list, play: list, **options: Any) -> Run:
    """`play` is given the server's port as its last argument."""
    with pinned(0, serve, **options) as server:
        port = await_line(server.stdout, "the server to listen")
        empty_kib = server.resident_kib()
        with pinned(1, [*play, port], **options) as bots:
            await_line(bots.stdout, "the bots to join")
            time.sleep(warm_up_s)
            bots.tell()
            usage = watch(server, bots, load.players, seconds, empty_kib)
            bots.tell()
            return judge(load, usage, json.loads(await_line(bots.stdout, "the bots' figures")))


class Throng:
    def __init__(self, binary: str | None, transport: str) -> None:
        self.binary, self.transport = binary or build("throng", "-p", "throng-cli"), transport
        self.label = "Throng on WebSocket" if transport == "websocket" else "Throng"

    def measure(self, load: Load, seconds: float) -> Run:
        env = {**os.environ, "THRONG_ADMIN_TOKEN": secrets.token_hex(16)}
        serve = [self.binary, "serve", "--listen", "127.0.0.1:0", "--log-level", "warn", "--workload", load.workload]
        serve += ["--players", load.players, "--consistency", "exact" if load.is_exact else "rings"]
        play = ["--count", load.players, "--seconds", seconds, "--json", "--behaviour", load.workload]
        play += ["--transport", self.transport, "--delay-ms", load.delay_ms, "--loss", load.loss]
        with tempfile.TemporaryDirectory() as data, pinned(0, [*serve, "--data", data], env=env) as server:
            url = await_line(server.stdout, "the server to listen", "http").split()[-1]
            empty_kib = server.resident_kib()
            with pinned(1, [self.binary, "bots", url, *play], env=env, stderr=subprocess.PIPE) as bots:
                await_line(bots.stderr, "the bots to join", "all joined")
                usage = watch(server, bots, load.players, seconds, empty_kib)
                return judge(load, usage, json.loads(await_line(bots.stdout, "the bots' figures")))


class Floor:
    """Encrypted UDP with no protocol and no game. Its benchmark pins itself and starts its own bots."""

    label = "Encrypted UDP alone"

    def __init__(self, binary: str | None) -> None:
        self.binary = binary or build("cost", "-p", "throng-net", "--features", "server", "--bench", "cost")

    def measure(self, load: Load, seconds: float) -> Run:
        command = [self.binary, "--transports=floor", f"--players={load.players}", f"--seconds={seconds}"]
        try:
            line = subprocess.check_output(command, text=True).splitlines()[-1]
            server_us, bots_us, kib, _, _, answered, sent = map(float, line.replace("%", "").split()[1:8])
        except (subprocess.CalledProcessError, IndexError, ValueError) as error:
            raise Failed(f"no figures from the floor: {error}") from error
        return Run(
            players=load.players,
            shortfalls=[] if answered >= 97 else [f"{answered}% answered"],
            cpu_us_per_player_s=server_us,
            kib_per_player=kib,
            server_cpu=server_us * load.players / 1e6,
            bots_cpu=bots_us * load.players / 1e6,
            down_bytes_per_s=sent,
        )


class Bevy:
    """Lightyear or bevy_replicon, which are in one program."""

    def __init__(self, binary: str | None, peer: str, name: str) -> None:
        folder = HERE / "bevy"
        where = ["--manifest-path", folder / "Cargo.toml", "--target-dir", CACHE / "bevy"]
        self.binary = binary or build("bevy-peers", *where)
        version = (folder / "Cargo.lock").read_text().partition(f'name = "{name.lower()}"\n')[2].split('"')[1]
        self.peer, self.label = peer, f"{name} {version}"

    def measure(self, load: Load, seconds: float) -> Run:
        serve = [self.binary, self.peer, "serve", load.players]
        play = [self.binary, self.peer, "bots", load.players, load.delay_ms, load.loss]
        # Views fill within a second of the last join.
        return measure_peer(load, seconds, 1, serve, play)


class Colyseus:
    def __init__(self, uwebsockets: str | None = None) -> None:
        """`uwebsockets` is where npm finds uWebSockets.js. Without it the transport is `ws`."""
        self.transport = "uWebSockets" if uwebsockets else "ws"
        self.app, versions = CACHE / "colyseus" / self.transport, NODE_VERSIONS[self.transport]
        node, wanted = self.app / "node", f"nodejs>={versions.start},<{versions.stop}"
        self.env = {**os.environ, "PATH": f"{node}/bin:{os.environ['PATH']}", "NODE_ENV": "production"}
        shutil.copytree(HERE / "colyseus", self.app, dirs_exist_ok=True)
        if self.node_version() not in versions:
            if not shutil.which("micromamba"):
                raise Failed(f"Colyseus on {self.transport} needs {wanted}, or micromamba to install it")
            self.install("micromamba", "create", "-qy", "-p", node, "-c", "conda-forge", wanted)
        package = json.loads((self.app / "package.json").read_text())
        if uwebsockets:
            package["dependencies"] |= {**UWEBSOCKETS_TRANSPORT, "uWebSockets.js": uwebsockets}
            package["overrides"] = {"uWebSockets.js": uwebsockets}
        version = package["dependencies"]["@colyseus/core"]
        self.label = f"Colyseus {version} ({self.transport}, Node {self.node_version()})"
        # The stamp is written last, so a broken install or a changed pin installs again.
        stamp, pins = self.app / "node_modules" / ".installed", json.dumps(package)
        (self.app / "package.json").write_text(pins)
        if not stamp.exists() or stamp.read_text() != pins:
            self.install("npm", "install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts")
            stamp.write_text(pins)

    def node_version(self) -> int:
        if not shutil.which("node", path=self.env["PATH"]):
            return 0
        return int(subprocess.check_output(["node", "--version"], env=self.env, text=True)[1:].partition(".")[0])

    def install(self, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.app, env=self.env, stdout=sys.stderr, check=True)

    def measure(self, load: Load, seconds: float) -> Run:
        serve = ["node", "server.mjs", load.players, load.workload, self.transport]
        play = ["node", "bots.mjs", load.players, load.workload]
        # Node's compiler takes two seconds to finish optimising.
        return measure_peer(load, seconds, 2, serve, play, cwd=self.app, env=self.env)
