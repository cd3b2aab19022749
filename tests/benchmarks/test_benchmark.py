import importlib.util
import itertools
import json

import pytest

import tpgn_tf
from tests import photo_model
from tpgn_tf.experiments.benchmark import BENCHMARKS
from tpgn_tf.experiments.benchmarks import timing
from tpgn_tf.experiments.benchmarks.tensorflow_jobs import step_flops


def test_useful_operations_at_the_papers_size():
    with_both_gradients = 625 * 2500 + 25 * 2500 + 4 * 625 + 25 * 100 + 25 * 625 + 25 * 625
    each_word = 6 * with_both_gradients + 4 * 8791 * 625
    each_distinct_word = 4 * (50 * 2500 + 50 * 100)
    assert step_flops(25, 50, 8791, 10, 7) == 10 * each_word + 7 * each_distinct_word


def test_the_report_has_every_figure_and_skips_a_backbone_that_it_cannot_get(data, tpgn, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "HF_HOME": str(tmp_path)}
    flags = [f"--data_dir={data.folder}", "--d=3", "--repeats=1", "--backbones=siglip", "--json"]
    report = json.loads(tpgn("benchmark", *flags, env=offline).stdout)
    for figure in ("train_captions_per_s", "beam_captions_per_s"):
        assert (
            set(report[figure])
            == set(report["spread"][figure])
            >= {"tpgn", "tpgn_literal", "cnn_lstm"}
        )
    gflops = report["gflops"]
    assert report["share_of_matmul"] == pytest.approx(gflops["tpgn_useful"] / gflops["matmul"])
    assert set(report["rrnn_train_trees_per_s"]) == {"batched", "one_at_a_time"}
    assert (
        "--backbone_path" in report["skipped"]["siglip"] and report["peak_memory_mb"]["tpgn"] > 100
    )


def test_an_export_is_scored_beside_its_model(tpgn, tmp_path):
    model, data, export = photo_model.save(tmp_path / "model"), tmp_path / "data", tmp_path / "lite"
    (photos := tmp_path / "photos").mkdir()
    for seed in range(8):
        photo_model.picture(seed).save(photos / f"{seed}.png")
        (photos / f"{seed}.txt").write_text(f"a {'red dog' if seed % 2 else 'cat'} runs")
    tpgn_tf.prepare(
        photos, data_dir=data, images=photos, backbone=str(model / "backbone"), image_size=16
    )
    full = tpgn_tf.load(model)
    tpgn_tf.export(full, export, format="litert")
    word = full.caption(photos / "0.png").words[0]
    labels = tmp_path / "labels.tsv"
    labels.write_text(f"photo\tsplit\tnames\n0.png\ttrain\t{word}\n1.png\ttrain\tzebra\n")

    flags = [f"--model={model}", f"--export={export}", f"--data_dir={data}", "--split=train"]
    flags += [f"--things={data}", f"--labels={labels}", "--json"]
    report = json.loads(tpgn("benchmark", "litert", *flags).stdout)
    cider = report["cider"]
    assert report["cider_lost"][str(export)] == pytest.approx(
        cider["tensorflow"] - cider[str(export)]
    )
    assert report["things_named"] == {"tensorflow": 0.5, str(export): 0.5}
    assert 0.999 < report["least_cosine"][str(export)] < 1
    assert "Name some photos" in tpgn("benchmark", "litert", status=2).stderr


def test_every_listed_benchmark_exists_and_another_name_is_refused(tpgn):
    for name in BENCHMARKS:
        assert importlib.util.find_spec(f"tpgn_tf.experiments.benchmarks.{name}")
    assert "--repeats" in tpgn("benchmark", "cold_start", "--help").stdout
    assert "there is no 'nope'. Name one of models" in tpgn("benchmark", "nope", status=2).stderr


def test_jobs_in_their_own_processes_give_rates_and_peaks():
    jobs = {"nothing": (timing.Job, dict, 0), "something": (timing.Job, dict, 1)}
    rates, peaks = timing.isolated_rates("jobs", jobs, repeats=1)
    assert rates["nothing"].high == 0 < rates["something"].low
    assert set(peaks) == set(jobs) and min(peaks.values()) > 10


def test_runs_take_turns_and_the_first_round_only_warms_up():
    ticks = itertools.count()
    found = timing.alternate({"a": ticks.__next__, "b": ticks.__next__}, repeats=3)
    assert found == {"a": (4, 2, 6), "b": (5, 3, 7)}
