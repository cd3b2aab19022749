"""Where training runs: one device, this machine's GPUs, or the machines in `TF_CONFIG`."""

import functools
import json
import os
from typing import Any

import tensorflow as tf

from tpgn_tf.errors import TpgnError

_MESSAGE_BYTES = 2048


def choose_strategy() -> Any:
    """Call this before any other use of TensorFlow's devices."""
    if os.environ.get("TF_CONFIG"):
        return _cluster(os.environ["TF_CONFIG"])
    if len(tf.config.list_physical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def is_chief(strategy: Any) -> bool:
    """Whether this process is the one that writes."""
    return bool(strategy.extended.should_checkpoint)


def local_replicas(strategy: Any) -> list[int]:
    """The numbers, within the whole job, of the replicas in this process."""
    ids = strategy.experimental_distribute_values_from_function(
        lambda c: c.replica_id_in_sync_group
    )
    return [int(replica) for replica in strategy.experimental_local_results(ids)]


def from_chief(strategy: Any, value: Any) -> Any:
    """Gives every process the chief's value, which is JSON, so that all take the same decision."""
    if len(local_replicas(strategy)) == strategy.num_replicas_in_sync:
        return value
    codes = list(json.dumps(value).ljust(_MESSAGE_BYTES).encode())
    each = strategy.experimental_distribute_values_from_function(
        lambda c: tf.constant(codes, tf.float32) * float(c.replica_id_in_sync_group == 0)
    )
    return json.loads(strategy.reduce("SUM", each, axis=None).numpy().astype("u1").tobytes())


@functools.cache  # A process joins its cluster once.
def _cluster(text: str) -> Any:
    try:
        config = json.loads(text)
        addresses = config["cluster"][config["task"]["type"]]
        valid = 0 <= int(config["task"]["index"]) < len(addresses) and isinstance(addresses, list)
        valid = valid and set(config["cluster"]) <= {"chief", "worker"}
    except (ValueError, KeyError, TypeError):
        valid = False
    if not valid:
        raise TpgnError(
            'TF_CONFIG must be JSON such as {"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
            '"task": {"type": "worker", "index": 0}}, with an index that is in the list.'
        )
    return tf.distribute.MultiWorkerMirroredStrategy()
