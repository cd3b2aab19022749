import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests import tiny
from tests.training import probes
from tpgn_tf import train
from tpgn_tf.models import storage
from tpgn_tf.training.run import CHECKPOINT_FILE, Run

# Each replica draws its own dropout, so it is off. The clip binds, and 162 captions in batches of
# 23 leave a last batch of one, which is fewer than there are replicas.
SETTINGS = {"d": 4, "batch_size": 23, "epochs": 5, "dropout": 0.0, "image_dropout": 0.0}
SETTINGS |= {"clip_norm": 0.1, "max_length": 8, "cell": "ProbedUnbind", "loss": "probe:0.1"}
ROOT = Path(__file__).parents[2]

TWO_DEVICES = """
import json, sys
from tpgn_tf import runtime, train
runtime.start_tensorflow()
import tensorflow as tf

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
assert strategy.num_replicas_in_sync == 2
import tests.training.probes

data_dir, run_dir, settings = sys.argv[1:]
train(data_dir, run_dir, **json.loads(settings), strategy=strategy)
"""

# Every stage, on the workers of TF_CONFIG. Only the chief's callback asks to stop the last.
STAGES = """
import json, os, sys
from tpgn_tf import runtime, train
runtime.start_tensorflow()
import keras, tests.training.probes

chief = json.loads(os.environ["TF_CONFIG"])["task"]["index"] == 0
common = {"loss": "probe:0.1", "learning_rate": 0.01, "batch_size": 23, "epochs": 1}
stop = [keras.callbacks.EarlyStopping("val_cider", baseline=100)] if chief else []
stop.append(keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: print(logs["val_cider"])))
data_dir, folder, parent = sys.argv[1:]
for name, settings in [
    ("pretraining", {"architecture": "autoencoder", "interchange": 0.3}),
    ("self_critical", {"objective": "self_critical", "interchange": 0.3}),
    ("fine_tuning", {"preset": "fine_tune", "epochs": 9, "callbacks": stop}),
]:
    train(data_dir, f"{folder}/{name}", init_from=parent, **common | settings)
"""


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("alone")
    train(data.folder, run_dir, **SETTINGS)
    return Run.read(run_dir)


def assert_same_run(run_dir, want):
    got = Run.read(run_dir)
    assert got.history.step == want.history.step == 40 and not probes.unmet(got.model)
    assert got.history.epochs[-1] == pytest.approx(want.history.epochs[-1], abs=1e-3)
    for name, array in tiny.arrays(want).items():
        assert_allclose(tiny.arrays(got)[name], array, atol=1e-3, err_msg=name)


def test_two_devices_in_one_process_match_one(data, alone, tmp_path):
    arguments = [data.folder, tmp_path, json.dumps(SETTINGS)]
    subprocess.run(
        [sys.executable, "-c", TWO_DEVICES, *arguments], check=True, timeout=300, cwd=ROOT
    )
    assert_same_run(tmp_path, alone)


@pytest.fixture
def start_workers(data, tmp_path):
    started = []

    def start(*arguments):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
        flags = {**SETTINGS, "data_dir": data.folder, "run_dir": tmp_path, "checkpoint_seconds": 0}
        binary = ["-m", "tpgn_tf.experiments.train", "--import=tests.training.probes"]
        binary += [f"--{name}={value}" for name, value in flags.items()]
        command = [sys.executable, *(arguments or binary)]
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            env = {**os.environ, "TF_CONFIG": config, "TF_ENABLE_ONEDNN_OPTS": "0"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            started.append(subprocess.Popen(command, env=env, text=True, cwd=ROOT, **pipes))
        return started[-2:]

    yield start
    for worker in started:
        worker.kill()
        worker.communicate()


def test_two_workers_match_one_also_after_being_killed(start_workers, alone, tmp_path):
    workers = start_workers()
    while not (tmp_path / CHECKPOINT_FILE).exists() or Run.read(tmp_path).history.step < 3:
        assert workers[0].poll() is None, workers[0].stderr.read()
        time.sleep(0.02)
    for worker in reversed(workers):
        worker.kill()
        worker.wait()
    reached = Run.read(tmp_path).history.step
    assert reached < 40

    workers = start_workers()
    (chief_out, chief_err), (other_out, other_err) = (w.communicate(timeout=300) for w in workers)
    assert [worker.returncode for worker in workers] == [0, 0], chief_err + other_err
    assert f"at step {reached + 1}." in chief_err and "cider" in json.loads(chief_out)
    assert other_out == "" and "epoch" not in other_err
    assert len(list(tmp_path.glob("events.out.*"))) == 2  # The chief's, from each start.
    assert_same_run(tmp_path, alone)


def test_on_two_workers_every_stage_meets_a_layers_requests_and_a_callback_stops_both(
    start_workers, data, alone, tmp_path
):
    workers = start_workers("-c", STAGES, data.folder, tmp_path, alone.folder)
    (chief_out, chief_err), (other_out, other_err) = (w.communicate(timeout=600) for w in workers)
    assert [worker.returncode for worker in workers] == [0, 0], chief_err + other_err
    assert chief_out == other_out and len(chief_out.split()) == 2
    for stage in ("pretraining", "self_critical", "fine_tuning"):
        assert not probes.unmet(Run.read(tmp_path / stage).model, storage.load(alone.folder))
