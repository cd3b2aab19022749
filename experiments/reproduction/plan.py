"""What a reproduction is made of: runs, and trials of which the best is run again."""

import dataclasses
import fnmatch
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from tpgn_tf.errors import UsageError

SEEDS = (0, 1, 2)
# The papers' searches have no rule against repeats, and no open naming.
PLAIN = {"allow_repeats": True, "naming": False}
TOP5 = PLAIN | {"decoder": "top5_grammar"}

Records = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """One model to train, to score on the test split, or both.

    Attributes:
      name: Its key in the scores file.
      command: What follows `tpgn`, without the paths. Empty for a bundled model.
      model: Its run folder's name, or the bundled model's.
      tested: False while a choice may still depend on it.
      options: How its test captions are decoded.
      study: In place of the test: `interventions` edits u, `roles` probes it too, and `decoders`
        tries each search.
      minutes: About how long it takes on one core.
      parent: The run that `--init_from` names.
      reads_text: Whether its data is the one that was prepared with `--text`.
    """

    name: str
    command: str
    model: str
    tested: bool = True
    options: Mapping[str, Any] = dataclasses.field(default_factory=lambda: PLAIN)
    parent: "Run | None" = None
    reads_glove: bool = False
    reads_text: bool = False
    study: str = ""
    minutes: float = 1

    def arguments(self, data_dir: object, runs_dir: object, glove: object) -> list[str]:
        """The whole command."""
        paths = {
            "data_dir": data_dir,
            "run_dir": f"{runs_dir}/{self.model}",
            "glove": self.reads_glove and glove,
            "init_from": self.parent and f"{runs_dir}/{self.parent.model}",
        }
        return [*self.command.split(), *(f"--{k}={path}" for k, path in paths.items() if path)]

    def is_done(self, records: Records) -> bool:
        """A record that was made by another command does not count."""
        record = records.get(self.name)
        return record is not None and record["command"].split(" --data_dir=")[0] == self.command


@dataclasses.dataclass(frozen=True)
class Table:
    """One table of the manual.

    Attributes:
      runs: Patterns for the names of the runs that it needs, with spaces between them.
      make: Gives its Markdown, from the records of the runs that are done.
    """

    title: str
    runs: str
    make: Callable[[Records], str]


class Plan(Protocol):
    """A module that holds one data set's runs and tables."""

    TABLES: dict[str, Table]

    def runs(self, records: Records) -> Iterator[Run]:
        """Every run whose command is settled. Those that wait for a best trial are left out."""


def every_run(plan: Plan, records: Records) -> list[Run]:
    """Those that wait for a best trial too, as they would be if no further trial were better."""
    waiting = [run for run in plan.runs(records) if not run.is_done(records)]
    guesses = {run.name: {"command": run.command, "validation": {"cider": 0}} for run in waiting}
    return list(plan.runs({**records, **guesses}))


def is_wanted(run: Run, plan: Plan, only: Sequence[str]) -> bool:
    """Whether `only` is empty, or has this run's table, its name, or its name without the seed."""
    patterns = " ".join(
        plan.TABLES[name].runs if name in plan.TABLES else f"{name} {name}_seed?" for name in only
    )
    return not only or any(fnmatch.fnmatchcase(run.name, one) for one in patterns.split())


def require_known(plan: Plan, records: Records, only: Sequence[str]) -> None:
    runs = every_run(plan, records)
    for name in only:
        if not (name and any(is_wanted(run, plan, [name]) for run in runs)):
            raise UsageError(
                f"--only={name}: no such run or table in this --plan. Its tables are "
                f"{', '.join(plan.TABLES)}. Its runs are {', '.join(run.name for run in runs)}"
            )


@dataclasses.dataclass(frozen=True)
class Tuning:
    """One model's trials, each of its `command` with further `flags`. They see no test photo."""

    arm: str
    command: str
    flags: tuple[str, ...]
    minutes: float
    reads_glove: bool = False

    def run(self, name: str, command: str, **changes: Any) -> Run:
        own = Run(name, command, name, reads_glove=self.reads_glove, minutes=self.minutes)
        return dataclasses.replace(own, **changes)

    def trials(self) -> list[Run]:
        names = {f"{self.arm}_trial{n}": flags for n, flags in enumerate(self.flags, start=1)}
        return [
            self.run(name, f"{self.command} {flags}".strip(), tested=False)
            for name, flags in names.items()
        ]

    def best(self, records: Records) -> Run | None:
        """The trial with the highest validation CIDEr, once all of them have run."""
        if all(run.is_done(records) for run in self.trials()):
            return max(self.trials(), key=lambda run: records[run.name]["validation"]["cider"])
        return None

    def seeded(self, best: Run, seed: int) -> Run:
        """The best trial with this seed. That of seed 0 is the trial's own model."""
        name, command = f"{self.arm}_seed{seed}", f"{best.command} --seed={seed}"
        return self.run(name, command, **({} if seed else {"model": best.model, "minutes": 1}))
