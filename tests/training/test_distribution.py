import json
import os
import socket
import subprocess
import sys
import time

import pytest
from numpy.testing import assert_allclose

from tests import tiny
from tpgn_tf import train
from tpgn_tf.training.checkpoint import CHECKPOINT_FILE, Checkpoint

# Each replica draws its own dropout, so it is off. The clip binds, and 162 captions in batches of
# 23 leave a last batch of one, which is fewer than there are replicas.
SETTINGS = {"d": 4, "batch_size": 23, "epochs": 5, "dropout": 0.0, "image_dropout": 0.0}
SETTINGS |= {"clip_norm": 0.1, "max_length": 8}

TWO_DEVICES = """
import json, sys
from tpgn_tf import runtime, train
runtime.start_tensorflow()
import tensorflow as tf

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
assert strategy.num_replicas_in_sync == 2
data_dir, run_dir, settings = sys.argv[1:]
train(data_dir, run_dir, **json.loads(settings), strategy=strategy)
"""


@pytest.fixture(scope="module")
def alone(data, tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("alone")
    train(data.folder, run_dir, **SETTINGS)
    return Checkpoint.read(run_dir)


def assert_same_run(run_dir, want):
    got = Checkpoint.read(run_dir)
    assert got.history.step == want.history.step == 40
    assert got.history.epochs[-1] == pytest.approx(want.history.epochs[-1], abs=1e-3)
    for name, array in tiny.arrays(want).items():
        assert_allclose(tiny.arrays(got)[name], array, atol=1e-3, err_msg=name)


def test_two_devices_in_one_process_match_one(data, alone, tmp_path):
    arguments = [data.folder, tmp_path, json.dumps(SETTINGS)]
    subprocess.run([sys.executable, "-c", TWO_DEVICES, *arguments], check=True, timeout=300)
    assert_same_run(tmp_path, alone)


@pytest.fixture
def start_workers(data, tmp_path):
    started = []

    def start():
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
        flags = {**SETTINGS, "data_dir": data.folder, "run_dir": tmp_path, "checkpoint_seconds": 0}
        command = [sys.executable, "-m", "tpgn_tf.experiments.train"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            env = {**os.environ, "TF_CONFIG": config, "TF_ENABLE_ONEDNN_OPTS": "0"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            started.append(subprocess.Popen(command, env=env, text=True, **pipes))
        return started[-2:]

    yield start
    for worker in started:
        worker.kill()
        worker.communicate()


def test_two_workers_match_one_also_after_being_killed(start_workers, alone, tmp_path):
    workers = start_workers()
    while not (tmp_path / CHECKPOINT_FILE).exists() or Checkpoint.read(tmp_path).history.step < 3:
        assert workers[0].poll() is None, workers[0].stderr.read()
        time.sleep(0.02)
    for worker in reversed(workers):
        worker.kill()
        worker.wait()
    reached = Checkpoint.read(tmp_path).history.step
    assert reached < 40

    workers = start_workers()
    (chief_out, chief_err), (other_out, other_err) = (w.communicate(timeout=300) for w in workers)
    assert [worker.returncode for worker in workers] == [0, 0], chief_err + other_err
    assert f"at step {reached + 1}." in chief_err and "cider" in json.loads(chief_out)
    assert other_out == "" and "epoch" not in other_err
    assert len(list(tmp_path.glob("events.out.*"))) == 2  # The chief's, from each start.
    assert_same_run(tmp_path, alone)
