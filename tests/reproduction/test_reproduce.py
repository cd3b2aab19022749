import json
import shutil
from pathlib import Path

import pytest

from tpgn_tf import TpgnError
from tpgn_tf.evaluation.scoring import METRICS
from tpgn_tf.experiments.reproduction import coco, flickr8k, records, tables
from tpgn_tf.experiments.reproduction.plan import every_run, is_wanted
from tpgn_tf.experiments.reproduction.runner import Runner

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("plan", "file"), [(flickr8k, "results.json"), (coco, "results_coco.json")]
)
def test_the_results_page_is_what_the_scores_file_gives(plan, file):
    page = (DOCS / "results.md").read_text() + (DOCS / "roles.md").read_text()
    known = records.read(DOCS / file)
    assert all(table in page for table in tables.of_plan(plan, known).values())
    assert {run.name for run in plan.runs(known)} == set(known)
    assert all(run.is_done(known) for run in plan.runs(known))


@pytest.mark.parametrize(
    ("plan", "file"), [(flickr8k, "results.json"), (coco, "results_coco.json")]
)
def test_a_table_is_whole_after_its_own_runs(plan, file):
    known = records.read(DOCS / file)
    assert {run.name for run in every_run(plan, {})} == set(known)
    for name, table in tables.of_plan(plan, known).items():
        own = {r.name: known[r.name] for r in plan.runs(known) if is_wanted(r, plan, [name])}
        assert len(own) < len(known) and tables.of_plan(plan, own)[name] == table


def test_every_model_gets_equally_many_trials():
    assert {len(set(tuning.flags)) for tuning in flickr8k.TUNINGS} == {4}
    assert len(coco.TUNINGS) == 3 and len({tuning.flags for tuning in coco.TUNINGS}) == 1


def test_the_plan_tunes_on_validation_and_resumes_where_it_stopped(data, tmp_path, monkeypatch):
    scores_file, trained, tested = tmp_path / "scores.json", [], []
    stop_at = {"pretrained_seed1"}
    cider = {"pretrained": 0.6, "cnn_lstm": 0.5, "tpgn": 0.5, "learned": 0.7, "paper": 0.3}

    def train(arguments):
        flags = dict(argument.split("=") for argument in arguments[1:])
        name = Path(flags["--run_dir"]).name
        trained.append((name, flags))
        if name in stop_at:
            stop_at.clear()
            raise KeyboardInterrupt
        return {"loss": 3.0, "cider": 0.5 if name.endswith("trial3") else 0.4}

    def test(_, run):
        tested.append(run.model)
        arm, _, seed = run.name.partition("_seed")
        value = cider.get(arm, 0.5) + 0.01 * int(seed or 0)
        others = ["distinct_share", "tag_perplexity", "word_perplexity", "joint_perplexity"]
        return {
            "test": dict.fromkeys([*METRICS, *others], value),
            "intervals": {"CIDEr": [0, 1]},
            "jackknife": {metric: [value] * 20 for metric in METRICS},
        }

    monkeypatch.setattr(Runner, "_tested", test)
    runner = Runner(flickr8k, data, tmp_path, scores_file, Path("glove.txt"), train)
    with pytest.raises(KeyboardInterrupt):
        runner.finish()
    assert {name for name in tested if "trial" in name} == {*("tpgn_trial3", "cnn_lstm_trial3")}
    assert "not yet run" in tables.of_plan(flickr8k, records.read(scores_file))["claims"]

    finished = set(records.read(scores_file))
    trained.clear()
    runner.finish()
    assert [name for name, _ in trained[:2]] == ["autoencoder_seed1", "pretrained_seed1"]
    assert not {name for name, _ in trained[1:]} & finished
    flags = dict(trained)
    assert flags["pretrained_seed2"]["--init_from"] == str(tmp_path / "autoencoder_seed2")
    read_glove = {name for name in flags if "--glove" in flags[name] and name.endswith("seed2")}
    assert read_glove == {
        f"{arm}_seed2" for arm in ("tpgn", "autoencoder", "pretrained", "learned")
    }
    known = records.read(scores_file)
    assert flickr8k.TUNINGS[0].flags[2] in known["learned_seed2"]["command"]
    paths = "--run_dir=runs/pretrained_seed2 --glove=glove.txt --init_from=runs/autoencoder_seed2"
    assert known["pretrained_seed2"]["command"].endswith(paths)

    made = tables.of_plan(flickr8k, known)
    verdicts = [line.split("|")[-2].strip() for line in made["claims"].splitlines()[-6:]]
    assert verdicts == ["holds", "within noise", "fails", "holds", "fails", "holds"]
    assert "0.610 ± 0.010" in made["tpgn"] and "not yet run" not in "".join(made.values())

    with pytest.raises(TpgnError, match=r"holds scores on .* glove\.txt, and this run has"):
        Runner(flickr8k, data, tmp_path, scores_file, None, train).finish()
    with pytest.raises(TpgnError, match="--only=nope: no such run"):
        runner.finish(["nope"])


def test_the_command_trains_scores_and_rewrites_only_the_tables(data, tpgn, tmp_path):
    page, scores = Path(shutil.copy(DOCS / "results.md", tmp_path)), tmp_path / "scores.json"
    flags = [f"--data_dir={data.folder}", f"--runs_dir={tmp_path}", f"--scores={scores}"]
    said = tpgn("reproduce", *flags, "--only=lr", f"--page={page}").stderr
    assert said.startswith("Runs to do: 1, in about 1 min")
    perplexity = json.loads(scores.read_text())["runs"]["lr"]["test"]["tag_perplexity"]
    assert 1 < perplexity < 3 and f"| LR | {perplexity:.3f} |" in page.read_text()
    tpgn("reproduce", f"--scores={DOCS / 'results.json'}", f"--page={page}")
    assert page.read_text() == (DOCS / "results.md").read_text()


def test_a_page_that_is_not_utf8_is_refused_and_left_as_it_was(tpgn, tmp_path):
    page, content = (
        tmp_path / "page.md",
        "224×224 <!-- table: tpgn --><!-- end -->".encode("cp1252"),
    )
    page.write_bytes(content)
    said = tpgn("reproduce", f"--scores={DOCS / 'results.json'}", f"--page={page}", status=1).stderr
    assert "page.md: not UTF-8 at byte 3" in said and page.read_bytes() == content
