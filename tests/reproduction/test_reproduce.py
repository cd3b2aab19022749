import json
import shutil
from pathlib import Path

import pytest

from tpgn_tf import TpgnError
from tpgn_tf.evaluation.scoring import METRICS
from tpgn_tf.experiments.reproduction import coco, flickr8k, records, roles, tables
from tpgn_tf.experiments.reproduction.plan import every_run, is_wanted
from tpgn_tf.experiments.reproduction.runner import Runner
from tpgn_tf.inspection import findings

DOCS = Path(__file__).parents[2] / "docs"
PLANS = {"results.json": flickr8k, "results_coco.json": coco, "results_roles.json": roles}
every_scores_file = pytest.mark.parametrize(
    "file", sorted(p.name for p in DOCS.glob("results*.json"))
)


@every_scores_file
def test_the_manual_is_what_the_scores_file_gives(file):
    page = (DOCS / "results.md").read_text("utf-8") + (DOCS / "roles.md").read_text("utf-8")
    plan, known = PLANS[file], records.read(DOCS / file)
    assert all(table in page for table in tables.of_plan(plan, known).values())
    assert {run.name for run in plan.runs(known) if run.is_done(known)} == set(known)


@every_scores_file
def test_a_table_is_whole_after_its_own_runs(file):
    plan, known = PLANS[file], records.read(DOCS / file)
    assert {run.name for run in every_run(plan, {})} >= set(known)
    for name, table in tables.of_plan(plan, known).items():
        wanted = {run.name for run in plan.runs(known) if is_wanted(run, plan, [name])}
        own = {run: record for run, record in known.items() if run in wanted}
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


def test_an_arm_of_the_roles_plan_is_trained_studied_and_kept(data, trained, tmp_path):
    scores_file, commands = tmp_path / "scores.json", []

    def train(arguments):
        commands.append(" ".join(arguments))
        shutil.copytree(trained("cnn_lstm"), tmp_path / "lstm_plain_seed0", dirs_exist_ok=True)
        return {"cider": len(commands)}

    runner = Runner(roles, data, tmp_path, scores_file, Path("glove.txt"), train)
    for _ in range(2):
        runner.finish(["lstm_plain"])
    [command], known = commands, records.read(scores_file)
    assert "--interchange=0 " in command and "--glove" not in command
    cider = known["lstm_plain_seed0"]["interventions"]["Patterns"][findings.FREE]["CIDEr"]["value"]
    made = tables.of_plan(roles, known)
    assert (
        cider > 1 and f"| CNN-LSTM, likelihood alone | 1 | {cider:.3f} |  |  |" in made["patterns"]
    )
    assert made["edits"].count("not yet run") == 4

    scores_file.write_text(scores_file.read_text().replace("--seed=0", "--seed=7"))
    with pytest.raises(TpgnError, match="that another command trained"):
        runner.finish(["lstm_plain"])
    runner.finish(["lstm_plain"], overwrite=True)
    assert records.read(scores_file)["lstm_plain_seed0"]["validation"] == {"cider": 2}


def test_every_arm_of_the_roles_plan_has_a_preset_and_seeds_are_averaged():
    presets = DOCS.parent / "experiments" / "presets"
    for run in filter(lambda run: run.command, roles.runs({})):
        assert (presets / f"{run.command.split()[1].removeprefix('--preset=')}.flags").is_file()

    def study(edited):
        row = {"unedited": 0.8, "edited": edited, "random edit": 0.4}
        row = {arm: {"value": value} for arm, value in row.items()}
        return {"Interventions": {findings.GRAMMAR: row, findings.MEAN_U: row}}

    made = tables.edits({"Arm": [study(0.2), study(0.4), study(0.6)]})
    assert made.endswith("| Arm | 3 | 40 ± 20 (40) |  |  | 50 ± 25 (50) | 0.800 ± 0.000 |")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--glove=g.txt", "--glove is for doing runs"),
        ("--only=lr", "--only picks the tables to print"),
        ("--text_data_dir=d", "--plan=flickr8k has no use for --text_data_dir"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(flag, message, tpgn):
    assert message in tpgn("reproduce", f"--scores={DOCS / 'results.json'}", flag, status=2).stderr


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
