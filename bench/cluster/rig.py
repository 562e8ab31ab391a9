"""Real nodes on a real etcd and PostgreSQL, and bots to play on them."""

import json
import os
import secrets
import shlex
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

ROOT = Path(__file__).resolve().parent.parent.parent
sys.path.append(str(ROOT / "bench" / "peers"))
from measuring import Failed, Process, await_line

SUBNET = "10.77.0"
# A workload has no items of its own, so each new account gets some to trade.
GIFT = """
CREATE FUNCTION gift() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO inventories VALUES (NEW.id, 1, '{"ruby":9,"emerald":9,"sapphire":9}');
    RETURN NULL;
END $$;
CREATE TRIGGER gift AFTER INSERT ON bodies FOR EACH ROW EXECUTE FUNCTION gift()
"""


def until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not holds():
        if time.monotonic() > deadline:
            raise Failed(f"gave up waiting until {what}")
        time.sleep(0.05)


def ip(command: str, inside: list[str] | None = None) -> None:
    subprocess.run([*(inside or []), "ip", *command.split()], check=True)


@dataclass
class Node:
    process: Process
    url: str
    cable: str
    """Its end of the bridge, if it has a network namespace."""


class Cluster(ExitStack):
    """With `namespaces`, each node has its own, on a bridge. The caller must be in a namespace made for the run."""

    def __init__(self, binary: str, players: int, logs: Path | None, namespaces: bool = False):
        super().__init__()
        self.binary, self.players, self.namespaces = binary, players, namespaces
        self.env = {
            **os.environ,
            "THRONG_ADMIN_TOKEN": secrets.token_hex(16),
            "THRONG_CLUSTER_SECRET": secrets.token_hex(16),
        }
        self.nodes: list[Node] = []
        self.started = 0
        self.trust: list[str] = []
        self.logs = logs or Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.logs.mkdir(parents=True, exist_ok=True)
        # Only this run's nodes are asked, whose certificate is a generated one.
        self.http = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl._create_unverified_context()))

    def spawn(self, command: list[Any], **options: Any) -> Process:
        process = Process(list(map(str, command)), stdout=subprocess.PIPE, bufsize=0, **{"env": self.env, **options})
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start(self, nodes: int) -> None:
        env = {**self.env, "NODES": "0", "PORT": "17777"}
        if self.namespaces:
            for command in [
                "link set lo up",
                "link add hub type bridge",
                f"addr add {SUBNET}.1/24 dev hub",
                "link set hub up",
            ]:
                ip(command)
            env["SERVICES_IP"] = f"{SUBNET}.1"
        services = self.spawn([ROOT / "scripts" / "trial-cluster"], env=env)
        self.callback(services.wait)
        self.callback(services.terminate)
        self.shared = shlex.split(await_line(services.stdout, "etcd and PostgreSQL", "--etcd"))[-4:]
        for _ in range(nodes):
            self.add()
        until("each node has shards", lambda: all(self.metric(node, "shards") > 0 for node in self.nodes))

    def add(self, is_alone: bool = False) -> None:
        self.started += 1
        inside, host, cable = [], "127.0.0.1", f"cable{self.started}"
        if self.namespaces:
            holder = self.spawn(["unshare", "--net", "sh", "-c", "echo made; exec sleep 3600"])
            await_line(holder.stdout, "a namespace")
            inside, host = ["nsenter", "--net", "--target", str(holder.pid)], f"{SUBNET}.{self.started + 1}"
            ip(f"link add {cable} type veth peer name eth0 netns {holder.pid}")
            ip(f"link set {cable} master hub up")
            ip(f"addr add {host}/24 dev eth0", inside)
            ip("link set eth0 up", inside)
        serve = [
            self.binary,
            "serve",
            "--listen",
            f"{host}:0",
            "--threads",
            1,
            "--workload",
            "crowd",
            "--players",
            self.players,
        ]
        log = self.enter_context((self.logs / f"node{self.started}.log").open("w"))
        process = self.spawn([*inside, *serve, *self.shared[2 * is_alone :]], stderr=log)
        self.nodes.append(Node(process, await_line(process.stdout, "a node", "http", 30).split()[-1], cable))
        if self.namespaces:
            self.trust = ["--trust", await_line(process.stdout, "a fingerprint").split()[-1]]

    def metric(self, node: Node, name: str) -> float:
        request = Request(f"{node.url}/metrics", headers={"authorization": f"Bearer {self.env['THRONG_ADMIN_TOKEN']}"})
        with self.http.open(request, timeout=10) as answer:
            lines = answer.read().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"throng_{name} "))

    def total(self, name: str, nodes: list[Node] | None = None) -> int:
        return int(sum(self.metric(node, name) for node in nodes or self.nodes))

    def items(self) -> str:
        return self.sql(
            "SELECT key, sum(value::int) FROM inventories, json_each_text(items::json) GROUP BY 1 ORDER BY 1"
        )

    def sql(self, query: str) -> str:
        return subprocess.run(
            ["psql", "-XAt", self.shared[-1], "-c", query], check=True, capture_output=True
        ).stdout.decode()

    def play(self, behaviour: str) -> Process:
        """Returns once the bots have joined. They measure until they are terminated."""
        self.sql(GIFT)
        urls = ",".join(node.url for node in self.nodes)
        command = [self.binary, "bots", urls, "--count", self.players, "--behaviour", behaviour, "--json", *self.trust]
        bots = self.spawn(command, stderr=subprocess.PIPE)
        await_line(bots.stderr, "the bots to join", "all joined")
        return bots


def report(bots: Process) -> dict[str, Any]:
    bots.terminate()
    return json.loads(await_line(bots.stdout, "the bots' figures"))
