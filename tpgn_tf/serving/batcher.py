"""Gathers the rows of many clients' requests into batches, on one thread."""

import dataclasses
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import numpy as np

from tpgn_tf.serving.contract import MAX_BATCH_SIZE, MAX_QUEUED_ROWS, ServingError

Outputs = dict[str, np.ndarray]

_QUIET_SECONDS = 0.01  # A batch that is not full starts once nothing has come for this long.


@dataclasses.dataclass(eq=False)
class _Task:
    run: Callable[[str, list[Any]], Outputs]
    signature: str
    rows: list[Any]
    result: Future[Outputs] = dataclasses.field(default_factory=Future)


class Batcher:
    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def __call__(
        self, run: Callable[[str, list[Any]], Outputs], signature: str, rows: list[Any]
    ) -> Outputs:
        """Waits for `run(signature, rows)`, which is done together with others of its kind."""
        if len(rows) > MAX_BATCH_SIZE:
            raise ServingError(
                400,
                f"Task size {len(rows)} is larger than maximum input batch size {MAX_BATCH_SIZE}",
            )
        task = _Task(run, signature, rows)
        with self._changed:
            if self._queued() + len(rows) > MAX_QUEUED_ROWS:
                raise ServingError.queue_is_full()
            self._tasks.append(task)
            self._changed.notify()
        return task.result.result()

    def _queued(self) -> int:
        return sum(len(task.rows) for task in self._tasks)

    def _work(self) -> None:
        while True:
            _run(self._next_batch())

    def _next_batch(self) -> list[_Task]:
        with self._changed:
            self._changed.wait_for(lambda: self._tasks)
            while self._queued() < MAX_BATCH_SIZE and self._changed.wait(_QUIET_SECONDS):
                pass
            first, batch, room = self._tasks[0], [], MAX_BATCH_SIZE
            for task in self._tasks:
                alike = (task.run, task.signature) == (first.run, first.signature)
                if alike and len(task.rows) <= room:
                    batch.append(task)
                    room -= len(task.rows)
            self._tasks = [task for task in self._tasks if task not in batch]
        return batch


def _run(batch: list[_Task]) -> None:
    """If the batch fails, each request runs alone, so that only the one at fault is refused."""
    try:
        outputs = batch[0].run(batch[0].signature, [row for task in batch for row in task.rows])
    except Exception as error:
        if len(batch) == 1:
            batch[0].result.set_exception(ServingError(500, str(error).strip()[-500:]))
        else:
            for task in batch:
                _run([task])
        return
    start = 0
    for task in batch:
        rows = slice(start, start := start + len(task.rows))
        task.result.set_result({name: values[rows] for name, values in outputs.items()})
