"""What a reproduction is made of: runs, and trials of which the best is run again."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

SEEDS = (0, 1, 2)

Records = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """One model to train, to score on the test split, or both.

    Attributes:
      name: Its key in the scores file.
      command: What follows `tpgn`, without the paths. Empty for a bundled model.
      model: Its run folder's name, or the bundled model's.
      tested: False while a choice may still depend on it.
      decoder: How its test captions are decoded.
      parent: The run that `--init_from` names.
      reads_text: Whether its data is the one that was prepared with `--text`.
    """

    name: str
    command: str
    model: str
    tested: bool = True
    decoder: str = "beam"
    parent: "Run | None" = None
    reads_glove: bool = False
    reads_text: bool = False

    def is_done(self, records: Records) -> bool:
        """A record that was made by another command does not count."""
        return self.name in records and records[self.name]["command"] == self.command


class Plan(Protocol):
    """A module that holds one data set's runs and tables."""

    def runs(self, records: Records) -> Iterator[Run]:
        """Every run whose command is settled. Those that wait for a best trial are left out."""

    def tables(self, done: Records) -> dict[str, str]:
        """Each table by its name, from the records of the runs that are done."""


@dataclasses.dataclass(frozen=True)
class Tuning:
    """One model's trials, each of its `command` with further `flags`. They see no test photo."""

    arm: str
    command: str
    flags: tuple[str, ...]
    reads_glove: bool = False

    def trials(self) -> list[Run]:
        names = {f"{self.arm}_trial{n}": flags for n, flags in enumerate(self.flags, start=1)}
        return [
            Run(name, f"{self.command} {flags}".strip(), name, False, reads_glove=self.reads_glove)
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
        return Run(name, command, name if seed else best.model, reads_glove=self.reads_glove)
