"""Talks in lines to one of pycocoevalcap's Java programs, and never waits for ever."""

import contextlib
import importlib.resources
import os
import queue
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from typing import IO, NoReturn, Self

from tpgn_tf.errors import TpgnError

# METEOR loads its paraphrase table before its first line: ten seconds on an idle machine.
TIMEOUT_SECONDS = 180.0

# Under a locale with decimal commas, METEOR cannot read the numbers that it has just printed.
_OPTIONS = (
    *("-Duser.language=en", "-Duser.country=US"),
    *("-Duser.language.format=en", "-Duser.country.format=US"),
    *("-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"),
)


def jar(folder: str, name: str) -> str:
    """The path of a jar that pycocoevalcap ships."""
    return str(importlib.resources.files("pycocoevalcap") / folder / name)


def find_java() -> str:
    """The path of the `java` program. Call it before slow work that will need Java at its end."""
    if path := shutil.which("java"):
        return path
    raise TpgnError(
        "METEOR and the PTB tokenizer need Java, and there is no `java` on the PATH. Install it "
        "with `sudo apt install default-jre-headless`, or on macOS `brew install openjdk`."
    )


class JavaProcess:
    """A running Java program.

    Args:
      name: What messages call it.
      arguments: What follows `java` and its options on the command line.

    Attributes:
      timeout: How many seconds to wait for each line of output.
    """

    def __init__(self, name: str, arguments: Sequence[str]) -> None:
        self._name, self.timeout = name, TIMEOUT_SECONDS
        environment = dict(os.environ)
        if "_JAVA_OPTIONS" in environment:  # This variable outranks the command line.
            environment["_JAVA_OPTIONS"] += " " + " ".join(_OPTIONS)
        command = [find_java(), *_OPTIONS, *arguments]
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment,
        )
        # Threads hold the pipes, since a read or a write could block past any time limit.
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._write, args=[self._process.stdin], daemon=True).start()
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()

    def ask(self, lines: Sequence[str], replies: int, last: bool = False) -> list[str]:
        """Sends lines, and returns so many lines of output. With `last`, the input then ends."""
        self._requests.put("".join(f"{line}\n" for line in lines).encode("utf-8", "replace"))
        if last:
            self._requests.put(None)
        return [self._next_reply() for _ in range(replies)]

    def fail(self, cause: str) -> NoReturn:
        """Ends the program, and raises an error with the start of its own complaint."""
        self._errors.seek(0)
        complaint = " ".join(self._errors.read(400).decode("utf-8", "replace").split())
        self.close()
        raise TpgnError(
            f"{self._name}: Java {cause}" + (f" ({complaint})" if complaint else "") + ". "
            "Check that `java -version` works and that 2 GB of memory are free, and try again."
        )

    def close(self) -> None:
        """Ends the program."""
        self._process.kill()
        self._process.wait()
        self._errors.close()
        self._requests.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_reply(self) -> str:
        try:
            line = self._replies.get(timeout=self.timeout)
        except queue.Empty:
            self.fail(f"gave no answer for {self.timeout:g} seconds, and was stopped")
        if line is None:
            self.fail("stopped before it had finished")
        return line

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                self._replies.put(line.decode("utf-8", "replace").rstrip("\r\n"))
        self._replies.put(None)

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:  # `_read` reports that the program has died.
            for text in iter(self._requests.get, None):
                pipe.write(text)
                pipe.flush()
