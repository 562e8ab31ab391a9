"""Keeps every run in a JSON file, so that rows from separate calls make one report."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from measuring import Failed, Load, Run

# Above this share of their core, the bots rather than the server may be the limit.
BOTS_CPU_MAX = 0.9


@dataclass
class Entry:
    """One contender's runs for one row."""

    contender: str
    label: str
    load: Load
    is_search: bool
    call: str
    """When the command started. Only entries of one call are compared."""
    seconds: float
    runs: list[Run]

    def runs_at(self, players: int) -> list[Run]:
        return [run for run in self.runs if run.players == players]

    def holds(self, players: int) -> bool:
        runs = self.runs_at(players)
        return sum(not run.shortfalls for run in runs) > len(runs) / 2

    @property
    def players(self) -> int:
        """For a search, the most that were held."""
        if not self.is_search:
            return self.load.players
        return max((run.players for run in self.runs if self.holds(run.players)), default=0)

    @property
    def failures(self) -> list[Run]:
        """The runs that were not held. For a search, those at the fewest players beyond its result."""
        beyond = min((run.players for run in self.runs if run.players > self.players), default=0)
        return [run for run in self.runs_at(beyond if self.is_search else self.players) if run.shortfalls]

    def figures(self, key: str) -> list[float]:
        """From the runs in which players were held."""
        held = (run for run in self.runs_at(self.players) if not run.shortfalls)
        return [figure for run in held if (figure := getattr(run, key)) is not None]

    def median(self, key: str) -> float | None:
        return median(figures) if (figures := self.figures(key)) else None

    @property
    def bots_were_limit(self) -> bool:
        runs = self.failures if self.is_search else self.runs
        return any((run.bots_cpu or 0) > BOTS_CPU_MAX for run in runs)


Results = dict[str, list[Entry]]


def read(path: Path) -> Results:
    def entry(saved: dict) -> Entry:
        return Entry(**saved | {"load": Load(**saved["load"]), "runs": [Run(**run) for run in saved["runs"]]})

    try:
        return {row: list(map(entry, entries)) for row, entries in json.loads(path.read_text()).items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise Failed(f"{path} holds no results of this command: {error}") from error


def write(path: Path, results: Results) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(json.dumps(results, default=asdict, ensure_ascii=False, indent=1) + "\n")
    draft.replace(path)
