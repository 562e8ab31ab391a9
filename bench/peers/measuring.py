"""Pins a server and its bots to their cores, watches them, and judges whether players were held."""

import ctypes
import os
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

TICK_RATES = {"crowd": 20, "battle": 30}


class Failed(Exception):
    """A run did not finish, or cannot start."""


@dataclass(frozen=True)
class Load:
    workload: str
    players: int
    is_exact: bool = False
    delay_ms: int = 0
    loss: float = 0

    def __str__(self) -> str:
        path = f", {self.delay_ms} ms and {self.loss * 100:g}% loss" if self.is_impaired else ""
        return f"{self.workload}{', exact' * self.is_exact}{path}"

    @property
    def is_impaired(self) -> bool:
        return bool(self.delay_ms or self.loss)


@dataclass
class Run:
    """A figure is None where it was not measured."""

    players: int
    shortfalls: list[str] = field(default_factory=list)
    """Why players were not held."""
    cpu_us_per_player_s: float | None = None
    kib_per_player: float | None = None
    server_cpu: float | None = None
    bots_cpu: float | None = None
    down_bytes_per_s: float | None = None
    snapshots_per_s: float | None = None
    latency_p99_ms: float | None = None
    in_view_mean: float | None = None
    view_within_bounds: float | None = None
    shots_shown: float | None = None


class Process(subprocess.Popen[bytes]):
    def cpu_s(self) -> float:
        """User and system time, over all threads. /proc rounds it to 10 ms, which is too coarse for a short run."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise Failed("the server or the bots stopped")
        return time.clock_gettime(clock.value)

    def resident_kib(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1024

    def tell(self) -> None:
        if self.stdin is None or self.poll() is not None:
            raise Failed("the bots stopped")
        self.stdin.write(b"\n")


@contextmanager
def pinned(core: int, command: list[Any], **options: Any) -> Iterator[Process]:
    """Runs a command on the first or the second of the cores that this process may use."""
    cpu = sorted(os.sched_getaffinity(0))[core]
    arguments = ["taskset", "-c", str(cpu), *map(str, command)]
    with Process(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def await_line(stream: IO[bytes] | None, what: str, containing: str = "", patience_s: float = 45) -> str:
    deadline, last = time.monotonic() + patience_s, ""
    while stream and select.select([stream], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (line := stream.readline().decode()):
            break
        if containing in (last := line.strip()):
            return last
    raise Failed(f"gave up waiting for {what}. {last}".strip())


def watch(server: Process, bots: Process, players: int, seconds: float, empty_kib: float) -> dict[str, float]:
    """What the operating system says of the next `seconds`."""
    before = time.monotonic(), server.cpu_s(), bots.cpu_s()
    time.sleep(seconds)
    wall, server_cpu, bots_cpu = (b - a for a, b in zip(before, (time.monotonic(), server.cpu_s(), bots.cpu_s())))
    return {
        "cpu_us_per_player_s": server_cpu * 1e6 / players / wall,
        "kib_per_player": (server.resident_kib() - empty_kib) / players,
        "server_cpu": server_cpu / wall,
        "bots_cpu": bots_cpu / wall,
    }


def judge(load: Load, usage: dict[str, float], report: dict[str, Any]) -> Run:
    """A report that lacks a key, as the peers' lack the view's accuracy, passes on that count."""
    tick_rate = TICK_RATES[load.workload]
    limit_ms = load.delay_ms + 3000 / tick_rate if load.is_impaired else 100
    rate, p99 = report["snapshots_per_s"], report["latency_ms"]["p99"]
    bounds, shots = report.get("view_within_bounds", 1) or 0, report.get("shots_shown")
    checks = {
        f"{report.get('joined')} joined": report.get("joined", load.players) == load.players,
        f"{report.get('disconnects')} lost": report.get("disconnects", 0) == 0,
        f"{rate} snapshots a second": rate >= 0.97 * tick_rate,
        f"p99 of {p99 and round(p99)} ms": p99 is not None and p99 <= limit_ms,
        f"{bounds:.1%} within bounds": bounds >= 0.99,
        f"{shots or 0:.1%} of shots shown": shots is None or shots >= 0.99,
    }
    return Run(
        players=load.players,
        down_bytes_per_s=report["down_bytes_per_s"],
        snapshots_per_s=rate,
        latency_p99_ms=p99,
        in_view_mean=report["in_view_mean"],
        view_within_bounds=report.get("view_within_bounds"),
        shots_shown=shots,
        shortfalls=[shortfall for shortfall, passes in checks.items() if not passes],
        **usage,
    )
