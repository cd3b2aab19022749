import importlib.util
import itertools
import json

import pytest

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


def test_every_listed_benchmark_exists_and_another_name_is_refused(tpgn):
    for name in BENCHMARKS:
        assert importlib.util.find_spec(f"tpgn_tf.experiments.benchmarks.{name}")
    assert "--repeats" in tpgn("benchmark", "cold_start", "--help").stdout
    assert "there is no 'nope'. Name one of models" in tpgn("benchmark", "nope", status=2).stderr


def test_runs_take_turns_and_the_first_round_only_warms_up():
    ticks = itertools.count()
    found = timing.alternate({"a": ticks.__next__, "b": ticks.__next__}, repeats=3)
    assert found == {"a": (4, 2, 6), "b": (5, 3, 7)}
