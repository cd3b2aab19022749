"""What every binary does around its `main`: flags, help, and errors without a traceback."""

import io
import json
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from absl import flags

from tpgn_tf import runtime
from tpgn_tf.errors import TpgnError, UsageError
from tpgn_tf.experiments import plugins
from tpgn_tf.io import files, progress

FLAGS = flags.FLAGS
TPGN = (sys.executable, "-m", "tpgn_tf.experiments.dispatcher")
# A message may send the user to another command, whose flags are not defined here.
_OTHERS_FLAGS = {
    *("architecture", "backbone", "backbone_path", "cell", "features", "image_size", "import"),
    *("init_from", "split", "test_share", "train_share", "trees", "val_share"),
}


class _Stdout(io.TextIOWrapper):
    """No file name or caption gives orders to the terminal."""

    def write(self, text: str) -> int:
        super().write(progress.printable(text, keep="\t\n"))
        return len(text)


def run(
    main: Callable[[list[str]], int | None],
    takes_arguments: bool = False,
    set_up: Callable[[list[str]], list[str]] | None = None,
) -> NoReturn:
    """Parses the flags, calls `main` with the other arguments, and exits with what it returns.

    Args:
      set_up: Sees the command line first, may define further flags, and gives it back.
    """
    script, progress.reword = Path(sys.argv[0]), with_flags
    group = "benchmark " if script.parent.name == "benchmarks" else ""
    name = f"tpgn {group}{script.stem}"
    runtime.names_the_device = True
    if isinstance(plain := sys.stdout, io.TextIOWrapper):
        pace: dict[str, Any] = {
            "line_buffering": plain.line_buffering,
            "write_through": plain.write_through,
        }
        # With these escapes, any caption or file name prints in any locale.
        sys.stdout = _Stdout(plain.buffer, plain.encoding, "backslashreplace", **pace)
    try:
        argv = [sys.argv[0], *FLAGS.read_flags_from_files(sys.argv[1:])]
        argv = (set_up or plugins.load)(argv)
        if {"--help", "-h", "--helpfull"} & set(argv[1:]):
            print(_help())
            sys.exit(0)
        arguments = FLAGS(argv)[1:]
        if arguments and not takes_arguments:
            raise flags.Error(f"Unexpected argument {arguments[0]!r}. Flags go as --name=value")
        with files.writing(None):
            status = main(arguments)
            sys.stdout.flush()
    except (flags.Error, UsageError) as error:
        _fail(2, f"{name}: {str(error).rstrip('.')}. See `{name} --help`.")
    except TpgnError as error:
        _fail(1, f"{name}: {error}")
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fix = "Check the path and its permissions."
        if error.errno in files.NO_ROOM:
            place, fix = place or "writing the output: ", "Make room, and run this again."
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Exit flushes it.
        _fail(1, f"{name}: {place}{error.strerror or error}. {fix}")
    except KeyboardInterrupt:
        _fail(130, f"{name}: stopped.")
    sys.exit(status or int(progress.failed))


def need(*holders: flags.FlagHolder) -> None:
    """Refuses to go on unless each of these flags has a value."""
    if missing := [f"--{holder.name}" for holder in holders if not holder.value]:
        raise flags.Error(f"{' and '.join(missing)} must be given")


def run_training(arguments: list[str]) -> dict[str, float]:
    """Runs `tpgn train` or `tpgn pretrain` in a process of its own, and gives its scores."""
    result = subprocess.run([*TPGN, *arguments], stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise TpgnError("That run did not finish. Fix what it says, and start again.")
    return json.loads(result.stdout)


def with_flags(message: str) -> str:
    """Turns the library's `min_count` or `init_from=RUN` into the flag."""

    def flag(match: re.Match[str]) -> str:
        return f"--{match[0][1:-1]}" if match[1] in FLAGS or match[1] in _OTHERS_FLAGS else match[0]

    return re.sub(r"`(\w+)(=[^`]*)?`", flag, message)


def _fail(status: int, message: str) -> NoReturn:
    progress.say(message)
    sys.exit(status)


def _help() -> str:
    lines = [(sys.modules["__main__"].__doc__ or "").strip(), "", "Flags:"]
    for module, defined in FLAGS.flags_by_module_dict().items():
        for flag in defined if not module.startswith("absl") else ():
            value = ", ".join(flag.default) if isinstance(flag.default, list) else flag.default
            default = "" if value in (None, False, "") else f" (default: {value})"
            default = " (default: 0)" if flag.default == 0 and not flag.boolean else default
            text = flag.help.split("\n    repeat this option")[0].rstrip(";")
            text = with_flags(" ".join(text.split()))
            lines += [
                f"  --{flag.name}",
                textwrap.indent(textwrap.fill(text + default, 90), " " * 6),
            ]
    return "\n".join(lines)
