"""The runs on COCO, with SigLIP features, and their tables."""

from collections.abc import Iterator

from tpgn_tf.evaluation.scoring import METRICS
from tpgn_tf.experiments.reproduction import tables as table
from tpgn_tf.experiments.reproduction.plan import SEEDS, Records, Run, Tuning

# All three get this budget and decoder, and the same trials.
BUDGET = "--epochs=3 --decay=0.6 --beam_size=3 --length_penalty=0.7 --bfloat16"
_DROPOUT = "--dropout=0.2 --image_dropout=0.2"
_TRIALS = ("--learning_rate=1.5e-3", "--learning_rate=3e-3")
TUNINGS = (
    Tuning("tpgn", f"train --architecture=tpgn {BUDGET} {_DROPOUT}", _TRIALS, reads_glove=True),
    Tuning("cnn_lstm", f"train --architecture=cnn_lstm {BUDGET} {_DROPOUT}", _TRIALS),
    Tuning("paper", f"train --preset=paper {BUDGET}", _TRIALS),
)
_TEXT_ONCE = "--text_share=0.333"
_TREE_PAPER_RUNS = (
    "lr",
    "rrnn_g_no_image",
    "rrnn_g",
    "rrnn_no_image",
    "rrnn",
    "rnn_no_image",
    "rnn",
)
_TREE_BUDGET = "--epochs=12 --beam_size=5 --length_penalty=1"
_MORE_DROPOUT = "--image_dropout=0.85"
_BUNDLED = ("coco_tpgn_siglip", "coco_rrnn_siglip")
_CLAIMS = [
    *(("TPGN beats the CNN-LSTM", "tpgn", "cnn_lstm", metric) for metric in METRICS),
    ("It does so with the `paper` preset", "paper", "cnn_lstm", "CIDEr"),
    ("The default TPGN beats the `paper` preset", "tpgn", "paper", "CIDEr"),
]


def runs(records: Records) -> Iterator[Run]:
    for tuning in TUNINGS:
        yield from tuning.trials()
    for seed in SEEDS:
        for tuning in TUNINGS:
            if best := tuning.best(records):
                yield tuning.seeded(best, seed)
    for tuning in TUNINGS[:2]:
        if best := tuning.best(records):
            name, command = f"{tuning.arm}_text", f"{best.command} {_TEXT_ONCE}"
            yield Run(name, command, name, reads_glove=tuning.reads_glove, reads_text=True)
    for name in _TREE_PAPER_RUNS:
        yield Run(name, f"train --preset=coco_{name} {_TREE_BUDGET}", name)
    yield Run(
        "rrnn_top5", f"train --preset=coco_rrnn {_TREE_BUDGET}", "rrnn", decoder="top5_grammar"
    )
    yield Run(
        "rrnn_dropout", f"train --preset=coco_rrnn {_TREE_BUDGET} {_MORE_DROPOUT}", "rrnn_dropout"
    )
    for name in _BUNDLED:
        yield Run(name, "", name)


def tables(done: Records) -> dict[str, str]:
    dropout = (f"R-RNN, `{_MORE_DROPOUT}`", "rrnn_no_image", "rrnn_dropout", "", "")
    made = {
        "bundled": table.bundled(done, _BUNDLED),
        "trials": table.trials(done, TUNINGS),
        "tpgn": table.tpgn_paper(done, ["cnn_lstm", "tpgn", "paper"]),
        "claims": table.claims(done, _CLAIMS),
        "text": table.markdown(
            ["Model", "Trained on", *table.HEADINGS],
            [
                [table.ARMS[arm], label, *table.figures(done, f"{arm}_{run}", METRICS)]
                for arm in ("tpgn", "cnn_lstm")
                for label, run in [("The pairs", "seed0"), ("The pairs and the text", "text")]
            ],
        ),
        **table.rrnn_paper(done, "rrnn", [dropout]),
    }
    return {f"coco_{name}": text for name, text in made.items()}
