"""Which runs the reproduction is made of."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

SEEDS = (0, 1, 2)

# Both models get this budget and decoder, and then equally many trials of their own flags.
BUDGET = "--epochs=4 --decay=0.75 --beam_size=3 --length_penalty=0.7"
TRIALS = {
    "tpgn": (
        "--context_width=0",
        "--context_width=0 --dropout=0.1 --image_dropout=0.4",
        "--dropout=0.1 --image_dropout=0.4",
        "--context_width=0 --fan_in_power=0 --gain=4 --spread=0.5",
    ),
    "cnn_lstm": (
        "",
        "--dropout=0.1 --image_dropout=0.4",
        "--dropout=0.1 --learning_rate=1e-3",
        "--fan_in_power=0 --learning_rate=1e-3",
    ),
}
TREE_PAPER_RUNS = ("lr", "rrnn_g_no_image", "rrnn_g", "rrnn_no_image", "rnn_no_image", "rnn")
BUNDLED = ("flickr8k_tpgn", "flickr8k_rrnn")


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
    """

    name: str
    command: str
    model: str
    tested: bool = True
    decoder: str = "beam"
    parent: "Run | None" = None
    reads_glove: bool = False


def trials(architecture: str) -> list[Run]:
    """The tuning trials, which see only the validation split."""
    runs = []
    for number, flags in enumerate(TRIALS[architecture], start=1):
        name = f"{architecture}_trial{number}"
        command = f"train --architecture={architecture} {BUDGET} {flags}".strip()
        runs.append(Run(name, command, name, tested=False, reads_glove=architecture == "tpgn"))
    return runs


def best_trial(architecture: str, records: Mapping[str, Any]) -> Run | None:
    """The trial with the highest validation CIDEr, once all of them have run."""
    runs = trials(architecture)
    if all(is_done(run, records) for run in runs):
        return max(runs, key=lambda run: records[run.name]["validation"]["cider"])
    return None


def is_done(run: Run, records: Mapping[str, Any]) -> bool:
    """A record that was made by another command does not count."""
    return run.name in records and records[run.name]["command"] == run.command


def runs(records: Mapping[str, Any]) -> Iterator[Run]:
    """Every run whose command is settled. Those that wait for a tuning winner are left out."""
    for architecture in TRIALS:
        yield from trials(architecture)
    for seed in SEEDS:
        for architecture in TRIALS:
            if best := best_trial(architecture, records):
                yield from _arms(architecture, best, seed)
        # It fits its own GloVe, since the literal reading needs vectors as wide as the fillers.
        name = f"paper_seed{seed}"
        yield Run(name, f"train --preset=paper {BUDGET} --seed={seed}", name)
    for name in TREE_PAPER_RUNS:
        yield Run(name, f"train --preset=flickr8k_{name}", name)
    for name in BUNDLED:
        yield Run(name, "", name)
    yield Run("flickr8k_rrnn_top5", "", "flickr8k_rrnn", decoder="top5_grammar")


def _arms(architecture: str, best: Run, seed: int) -> Iterator[Run]:
    def run(arm: str, command: str, **fields: Any) -> Run:
        name = f"{arm}_seed{seed}"
        return Run(name, f"{command} --seed={seed}", name, reads_glove=best.reads_glove, **fields)

    tuned = run(architecture, best.command)
    yield dataclasses.replace(tuned, model=best.model) if seed == 0 else tuned
    if architecture == "tpgn":
        autoencoder = run("autoencoder", "pretrain --preset=flickr8k_tpgn_pretrain", tested=False)
        yield autoencoder
        yield run("pretrained", f"{best.command} --image_start=regression", parent=autoencoder)
        yield run("learned", f"{best.command} --deembedding=learned")
