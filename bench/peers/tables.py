"""Writes results as Markdown."""

from collections.abc import Iterable, Iterator

from results import BOTS_CPU_MAX, Entry, Results
from rows import COLYSEUS, PEERS, ROWS

CPU, BYTES, MEMORY, PLAYERS = "cpu_us_per_player_s", "down_bytes_per_s", "kib_per_player", "players"
TITLES = {
    CPU: "CPU, µs per player-second",
    BYTES: "Bytes per player-second",
    MEMORY: "KiB per player",
    PLAYERS: "Players held on one core",
}
COMPARED = {
    "crowd": [CPU, BYTES, MEMORY],
    "exact": [CPU, BYTES],
    "battle": [CPU, BYTES],
    "scaling": [],
    "held-crowd": [PLAYERS],
    "held-battle": [PLAYERS],
}


def table(header: list[str], lines: Iterable[list[str]]) -> str:
    body = [f"| {' | '.join(cells)} |" for cells in lines]
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *body]) if body else ""


def shown(entry: Entry, key: str, style: str = ",.0f") -> str:
    figure = entry.median(key)
    return "" if figure is None else format(figure, style)


def comparison(entries: list[Entry], key: str) -> list[str]:
    """Throng's figure, the best peer's, and the ratio."""
    throng = next(entry for entry in entries if entry.contender == "throng")
    peers = [entry for entry in entries if entry.contender in PEERS and entry.median(key)]
    best = (max if key == PLAYERS else min)(peers, key=lambda peer: peer.median(key), default=None)
    if best is None:
        return [shown(throng, key) or "not held", "", ""]
    ours, theirs = throng.median(key), best.median(key)
    if not ours:
        ratio = ""
    elif best.call != throng.call:
        ratio = "measured apart"
    else:
        ratio = f"**{ours / theirs if key == PLAYERS else theirs / ours:.1f}×**"
    caveat = ", with no delay or loss" if throng.load.is_impaired and not best.load.is_impaired else ""
    return [shown(throng, key) or "not held", f"{theirs:,.0f}, {best.label}{caveat}", ratio]


def summary(results: Results) -> Iterator[list[str]]:
    for row in ROWS:
        entries, kind = results.get(row, []), row.removesuffix("-lossy")
        if not (ours := [entry for entry in entries if entry.contender == "throng"]):
            continue
        load = ours[0].load
        title = f"{load}, {load.players:,} players" if kind == "battle" else str(load)
        for key in COMPARED[kind]:
            yield [title, TITLES[key], *comparison(entries, key)]
        if kind == "scaling":
            counts = " / ".join(f"{entry.players:,}" for entry in ours)
            costs = " / ".join(shown(entry, CPU) or "not held" for entry in ours)
            yield [title, f"{TITLES[CPU]}, at {counts} players", costs, "", ""]


def distinct(results: Results, is_search: bool) -> list[Entry]:
    """Rows of one call share their runs."""
    entries = (entry for row in ROWS for entry in results.get(row, []) if entry.is_search == is_search)
    unique = {(entry.contender, entry.load, entry.call): entry for entry in entries}
    return sorted(unique.values(), key=lambda entry: (entry.load.is_impaired, entry.load.workload != "crowd"))


def remark(entry: Entry) -> str:
    why = f": {'; '.join(entry.failures[-1].shortfalls)}" if entry.failures else ""
    return why + (". The bots may be the limit." if entry.bots_were_limit else "")


def cost_line(entry: Entry) -> list[str]:
    cpu = entry.figures(CPU)
    return [
        str(entry.load),
        entry.label,
        f"{entry.players:,}",
        f"{shown(entry, CPU)} ({min(cpu):,.0f} to {max(cpu):,.0f})" if len(cpu) > 1 else shown(entry, CPU),
        *(shown(entry, key) for key in [BYTES, MEMORY, "in_view_mean", "latency_p99_ms"]),
        shown(entry, "view_within_bounds", ".2%"),
        f"{len(cpu)} of {len(entry.runs)}{remark(entry)}",
    ]


def capacity_line(entry: Entry) -> list[str]:
    sent = entry.median(BYTES)
    return [
        str(entry.load),
        entry.label,
        f"{entry.players:,}",
        *(shown(entry, key, ".0%") for key in ["server_cpu", "bots_cpu"]),
        f"{sent * 8 / 1000:,.0f}" if sent else "",
        f"{entry.failures[-1].players:,}{remark(entry)}" if entry.failures else "none tried",
    ]


def notes(results: Results) -> str:
    entries = [entry for row in results.values() for entry in row]
    lengths = " or ".join(f"{seconds:g}" for seconds in sorted({entry.seconds for entry in entries}))
    text = f"Figures are medians of the runs of {lengths} s in which players were held."
    if any(entry.contender in COLYSEUS for row in results if row.endswith("-lossy") for entry in results[row]):
        text += " Colyseus has no added delay or loss, since its bots cannot lose packets below TCP."
    if any(entry.bots_were_limit for entry in entries):
        text += f" The bots may be the limit where they used over {BOTS_CPU_MAX:.0%} of their core."
    return text


def markdown(results: Results) -> str:
    costs = ["Players", TITLES[CPU], TITLES[BYTES], TITLES[MEMORY], "In view", "Latency p99, ms", "Within bounds"]
    capacity = ["Held", "Server's core", "Bots' core", "kbit/s each", "Not held"]
    parts = [
        table(["Workload", "Figure", "Throng", "Best peer", "Throng's lead"], summary(results)),
        notes(results),
        table(["Workload", "Server", *costs, "Runs held"], map(cost_line, distinct(results, is_search=False))),
        table(["Workload", "Server", *capacity], map(capacity_line, distinct(results, is_search=True))),
    ]
    return "\n\n".join(filter(None, parts))
