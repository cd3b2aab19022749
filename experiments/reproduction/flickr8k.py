"""The runs on Flickr8k, with ResNet-50 features, and their tables."""

from collections.abc import Iterator

from tpgn_tf.evaluation.scoring import METRICS
from tpgn_tf.experiments.reproduction import tables as table
from tpgn_tf.experiments.reproduction.plan import SEEDS, TOP5, Records, Run, Table, Tuning

# Both models get this budget and decoder, and then equally many trials of their own flags.
BUDGET = "--epochs=4 --decay=0.75 --beam_size=3 --length_penalty=0.7"
TUNINGS = (
    Tuning(
        "tpgn",
        f"train --architecture=tpgn {BUDGET}",
        (
            "--context_width=0",
            "--context_width=0 --dropout=0.1 --image_dropout=0.4",
            "--dropout=0.1 --image_dropout=0.4",
            "--context_width=0 --fan_in_power=0 --gain=4 --spread=0.5",
        ),
        minutes=7,
        reads_glove=True,
    ),
    Tuning(
        "cnn_lstm",
        f"train --architecture=cnn_lstm {BUDGET}",
        (
            "",
            "--dropout=0.1 --image_dropout=0.4",
            "--dropout=0.1 --learning_rate=1e-3",
            "--fan_in_power=0 --learning_rate=1e-3",
        ),
        minutes=7,
    ),
)
_TREE_PAPER_RUNS = ("lr", "rrnn_g_no_image", "rrnn_g", "rrnn_no_image", "rnn_no_image", "rnn")
_BUNDLED = ("flickr8k_tpgn", "flickr8k_rrnn")
_CLAIMS = [
    *(("TPGN, pretrained, beats the CNN-LSTM", "pretrained", "cnn_lstm", m) for m in METRICS),
    ("It does so without pretraining", "tpgn", "cnn_lstm", "CIDEr"),
    ("It does so with the `paper` preset", "paper", "cnn_lstm", "CIDEr"),
    ("Pretraining helps", "pretrained", "tpgn", "CIDEr"),
    ("A frozen de-embedding beats a learned one", "tpgn", "learned", "CIDEr"),
    ("The default TPGN beats the `paper` preset", "tpgn", "paper", "CIDEr"),
]


def runs(records: Records) -> Iterator[Run]:
    for tuning in TUNINGS:
        yield from tuning.trials()
    for seed in SEEDS:
        for tuning in TUNINGS:
            if best := tuning.best(records):
                yield tuning.seeded(best, seed)
                yield from _variants(best, seed) if tuning.reads_glove else ()
        # It fits its own GloVe, since the literal reading needs vectors as wide as the fillers.
        name = f"paper_seed{seed}"
        yield Run(name, f"train --preset=paper {BUDGET} --seed={seed}", name, minutes=6)
    for name in _TREE_PAPER_RUNS:
        yield Run(name, f"train --preset=flickr8k_{name}", name, minutes=1 if name == "lr" else 8)
    for name in _BUNDLED:
        yield Run(name, "", name)
    yield Run("flickr8k_rrnn_top5", "", "flickr8k_rrnn", options=TOP5)


def _variants(best: Run, seed: int) -> Iterator[Run]:
    def run(arm: str, command: str, tested: bool = True, parent: Run | None = None) -> Run:
        name = f"{arm}_seed{seed}"
        return TUNINGS[0].run(name, f"{command} --seed={seed}", tested=tested, parent=parent)

    autoencoder = run("autoencoder", "pretrain --preset=flickr8k_tpgn_pretrain", tested=False)
    yield autoencoder
    yield run("pretrained", f"{best.command} --image_start=regression", parent=autoencoder)
    yield run("learned", f"{best.command} --deembedding=learned")


_WORD_MODELS = "*_trial? *_seed?"
TABLES = {
    "bundled": Table(
        "The bundled models on Flickr8k",
        " ".join(_BUNDLED),
        lambda done: table.bundled(done, _BUNDLED),
    ),
    "trials": Table("The tuning trials", "*_trial?", lambda done: table.trials(done, TUNINGS)),
    "tpgn": Table("TPGN's Table 1", _WORD_MODELS, lambda done: table.tpgn_paper(done, table.ARMS)),
    "claims": Table("Its differences", _WORD_MODELS, lambda done: table.claims(done, _CLAIMS)),
    **table.rrnn_paper("flickr8k_rrnn"),
}
