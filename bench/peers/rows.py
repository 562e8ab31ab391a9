"""What each row of the comparison measures, with the contenders taking turns."""

import sys
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

from contenders import Contender
from measuring import Failed, Load, Run

COLYSEUS = ["colyseus", "colyseus-uws"]
PEERS = [*COLYSEUS, "lightyear", "replicon"]
CONTENDERS = ["throng", *PEERS, "floor"]
PLAIN_ROWS = ["crowd", "exact", "battle", "scaling", "held-crowd", "held-battle"]
ROWS = [*PLAIN_ROWS, *(f"{row}-lossy" for row in PLAIN_ROWS)]

# A search stops when it knows the limit to within this share.
SEARCH_PRECISION = 0.1
PLAYERS_MAX = 16_000


@dataclass(frozen=True)
class Case:
    contender: str
    load: Load
    is_search: bool = False
    """If so, the load's players are where the search starts."""


@dataclass
class Sizes:
    players: int
    peer_players: int
    battle_players: int
    scaling: list[int]
    guess: dict[str, int]
    delay_ms: int
    loss: float


def cases_of(row: str, sizes: Sizes) -> list[Case]:
    plain_row = row.removesuffix("-lossy")
    crowd, battle = Load("crowd", sizes.players), Load("battle", sizes.battle_players)
    peers = [Case(peer, Load("crowd", sizes.peer_players)) for peer in PEERS]
    cases = {
        "crowd": [Case("throng", crowd), *peers, Case("floor", crowd)],
        "exact": [Case("throng", replace(crowd, is_exact=True)), *peers],
        "battle": [Case(name, battle) for name in ["throng", *COLYSEUS]],
        "scaling": [Case("throng", Load("crowd", players)) for players in sizes.scaling],
        "held-crowd": [Case(name, Load("crowd", sizes.guess[name]), True) for name in ["throng", *PEERS]],
        "held-battle": [Case("throng", Load("battle", sizes.guess["battle"]), True)],
    }[plain_row]
    if row == plain_row:
        return cases
    # Colyseus's bots cannot lose packets below TCP, so it competes on a perfect path.
    path = {"delay_ms": sizes.delay_ms, "loss": sizes.loss}
    return [
        case if case.contender in COLYSEUS else replace(case, load=replace(case.load, **path))
        for case in cases
        if case.contender != "floor"
    ]


def counts_to_try(guess: int) -> Generator[int, bool, None]:
    """Is sent whether each count was held. Moves from the guess in growing steps until it is passed, then bisects."""
    held, not_held, players, step = 0, None, guess, SEARCH_PRECISION
    while True:
        held, not_held = (players, not_held) if (yield players) else (held, players)
        if not_held is None:
            players = min(held + max(10, int(held * step)), PLAYERS_MAX)
        elif held == 0:
            players = min(not_held - 10, int(not_held / (1 + step)))
        elif not_held - held > held * SEARCH_PRECISION + 10:
            players = (held + not_held) // 2
        else:
            return
        players, step = round(players, -1), step * 2
        if players <= held:
            return


@dataclass
class Referee:
    seconds: float
    runs: int
    search_runs: int
    battle_kbit: float

    def take_turns(self, cases: list[Case], field: dict[str, Contender]) -> Iterator[tuple[Case, list[Run], bool]]:
        """Gives each case one run in turn. After each, yields the case, its runs, and whether it is finished."""
        waiting = [(case, self._play(case, field[case.contender]), []) for case in cases]
        while waiting:
            case, play, runs = turn = waiting.pop(0)
            if run := next(play, None):
                runs.append(run)
                waiting.append(turn)
            yield case, runs, run is None

    def _play(self, case: Case, contender: Contender) -> Iterator[Run]:
        if not case.is_search:
            yield from (self._attempt(case, contender, case.load.players) for _ in range(self.runs))
            return
        counts = counts_to_try(case.load.players)
        players: int | None = next(counts)
        while players:
            # Once most runs agree, the rest cannot change the median.
            votes: list[bool] = []
            while votes.count(True) <= self.search_runs / 2 and votes.count(False) < self.search_runs / 2:
                run = self._attempt(case, contender, players)
                votes.append(not run.shortfalls)
                yield run
            try:
                players = counts.send(votes[-1])
            except StopIteration:
                players = None

    def _attempt(self, case: Case, contender: Contender, players: int) -> Run:
        try:
            run = contender.measure(replace(case.load, players=players), self.seconds)
        except Failed as failure:
            run = Run(players, [str(failure)])
        kbit = (run.down_bytes_per_s or 0) * 8 / 1000
        if case.is_search and case.load.workload == "battle" and kbit > self.battle_kbit:
            run.shortfalls.append(f"{kbit:.0f} kbit/s each")
        line = f"not held: {'; '.join(run.shortfalls)}" if run.shortfalls else "held"
        if run.server_cpu is not None:
            line += f" ({run.cpu_us_per_player_s:.0f} µs, {run.down_bytes_per_s:.0f} B"
            line += f"; server {run.server_cpu:.0%}, bots {run.bots_cpu:.0%})"
        print(f"{contender.label}, {case.load}, {players}: {line}", file=sys.stderr)
        return run
