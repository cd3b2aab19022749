"""The runs on COCO, with SigLIP features, and their tables."""

import dataclasses
from collections.abc import Iterator

from tpgn_tf.evaluation.scoring import METRICS
from tpgn_tf.experiments.reproduction import tables as table
from tpgn_tf.experiments.reproduction.plan import SEEDS, TOP5, Records, Run, Table, Tuning

# All three get this budget and decoder, and the same trials.
BUDGET = "--epochs=3 --decay=0.6 --beam_size=3 --length_penalty=0.7 --bfloat16"
_DROPOUT = "--dropout=0.2 --image_dropout=0.2"
_TRIALS = ("--learning_rate=1.5e-3", "--learning_rate=3e-3")
TUNINGS = (
    Tuning("tpgn", f"train --architecture=tpgn {BUDGET} {_DROPOUT}", _TRIALS, 4, True),
    Tuning("cnn_lstm", f"train --architecture=cnn_lstm {BUDGET} {_DROPOUT}", _TRIALS, 4),
    Tuning("paper", f"train --preset=paper {BUDGET}", _TRIALS, 4),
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
_NO_BIAS = "--bias_spread=0 --spread=0.4"
_STUDIED = {
    "`flickr8k_tpgn_siglip`": "flickr8k_tpgn_siglip_roles",
    "`flickr8k_tpgn`": "flickr8k_tpgn_roles",
    "The `paper` preset": "paper_roles",
    "TPGN on the pairs": "tpgn_roles",
    f"The same, `{_NO_BIAS}`": "no_bias_roles",
}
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
    tpgn, cnn_lstm, paper = (tuning.best(records) for tuning in TUNINGS)
    for tuning, best in zip(TUNINGS, [tpgn, cnn_lstm], strict=False):
        if best:
            command = f"{best.command} {_TEXT_ONCE}"
            yield tuning.run(f"{tuning.arm}_text", command, reads_text=True, minutes=9)
    for name in _TREE_PAPER_RUNS:
        yield Run(name, f"train --preset=coco_{name} {_TREE_BUDGET}", name, minutes=4)
    rrnn = f"train --preset=coco_rrnn {_TREE_BUDGET}"
    yield Run("rrnn_top5", rrnn, "rrnn", options=TOP5)
    yield Run("rrnn_dropout", f"{rrnn} {_MORE_DROPOUT}", "rrnn_dropout", minutes=4)
    for name in _BUNDLED:
        yield Run(name, "", name, options={})  # With their defaults, as users get them.
    yield Run("rrnn_decoders", "", "coco_rrnn_siglip", study="decoders")
    yield Run("coco_autoencoder", "", "coco_autoencoder")
    if tpgn and paper:
        no_bias = TUNINGS[0].run("no_bias", f"{tpgn.command} {_NO_BIAS}")
        for name, run in {"tpgn": tpgn, "paper": paper, "no_bias": no_bias}.items():
            yield dataclasses.replace(run, name=f"{name}_roles", study="roles")
        for name in ("flickr8k_tpgn", "flickr8k_tpgn_siglip"):
            yield Run(f"{name}_roles", "", name, study="roles")


def _text(done: Records) -> str:
    rows = [
        [table.ARMS[arm], label, *table.figures(done, f"{arm}_{run}", METRICS)]
        for arm in ("tpgn", "cnn_lstm")
        for label, run in [("The pairs", "seed0"), ("The pairs and the text", "text")]
    ]
    return table.markdown(["Model", "Trained on", *table.HEADINGS], rows)


def _autoencoder(done: Records) -> str:
    keys = ["words_recovered", "exact_matches", "word_accuracy", "word_accuracy_z_shuffled"]
    headings = ["Words recovered", "Exact matches", "Given the words before", "With another's z"]
    return table.markdown(headings, [table.figures(done, "coco_autoencoder", keys)])


def _likelihood(done: Records) -> str:
    return table.edits(
        {label: [done[run]["roles"]] if run in done else [] for label, run in _STUDIED.items()}
    )


_WORD_MODELS = "*_trial? *_seed?"
_DROPOUT_ROW = (f"R-RNN, `{_MORE_DROPOUT}`", "rrnn_no_image", "rrnn_dropout", "", "")
_TABLES = {
    "bundled": Table(
        "The bundled models on COCO", " ".join(_BUNDLED), lambda done: table.bundled(done, _BUNDLED)
    ),
    "trials": Table("The tuning trials", "*_trial?", lambda done: table.trials(done, TUNINGS)),
    "tpgn": Table(
        "TPGN's Table 1",
        _WORD_MODELS,
        lambda done: table.tpgn_paper(done, ["cnn_lstm", "tpgn", "paper"]),
    ),
    "claims": Table("Its differences", _WORD_MODELS, lambda done: table.claims(done, _CLAIMS)),
    "text": Table("What the text adds", "tpgn_trial? cnn_lstm_trial? [tc]*_seed0 *_text", _text),
    "reconstruction": Table("The bundled autoencoder", "coco_autoencoder", _autoencoder),
    **table.rrnn_paper("rrnn", [_DROPOUT_ROW]),
    "decoders": Table(
        "The decoders of `coco_rrnn_siglip`",
        "rrnn_decoders",
        lambda done: table.decoders(done, "rrnn_decoders"),
    ),
    "probes": Table(
        "Parts of speech guessed rightly, in percent",
        "*_trial? tpgn_roles",
        lambda done: table.probes(done, "tpgn_roles"),
    ),
    "likelihood": Table("Edits of u after likelihood alone", "*_trial? *_roles", _likelihood),
}
TABLES = {f"coco_{name}": made for name, made in _TABLES.items()}
