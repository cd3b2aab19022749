"""What every binary does around its `main`: flags, help, and errors without a traceback."""

import io
import os
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from absl import flags

from tpgn_tf.errors import TpgnError

FLAGS = flags.FLAGS


def run(main: Callable[[list[str]], int | None], takes_arguments: bool = False) -> NoReturn:
    """Parses the flags, calls `main` with the other arguments, and exits with what it returns."""
    name = "tpgn " + Path(sys.argv[0]).stem
    if isinstance(sys.stdout, io.TextIOWrapper):  # Any caption or file name prints in any locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    if {"--help", "-h", "--helpfull"} & set(sys.argv[1:]):
        print(_help())
        sys.exit(0)
    try:
        arguments = FLAGS(sys.argv)[1:]
        if arguments and not takes_arguments:
            raise flags.Error(f"Unexpected argument {arguments[0]!r}. Flags go as --name=value")
        status = main(arguments)
        sys.stdout.flush()
    except flags.Error as error:
        _fail(2, f"{name}: {str(error).rstrip('.')}. See `{name} --help`.")
    except TpgnError as error:
        _fail(1, f"{name}: {error}")
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(1, f"{name}: {place}{error.strerror or error}. Check the path and its permissions.")
    except KeyboardInterrupt:
        _fail(130, f"{name}: stopped.")
    sys.exit(status or 0)


def need(*holders: flags.FlagHolder) -> None:
    """Refuses to go on unless each of these flags has a value."""
    if missing := [f"--{holder.name}" for holder in holders if not holder.value]:
        raise flags.Error(f"{' and '.join(missing)} must be given")


def _fail(status: int, message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def _help() -> str:
    lines = [(sys.modules["__main__"].__doc__ or "").strip(), "", "Flags:"]
    for module, defined in FLAGS.flags_by_module_dict().items():
        for flag in defined if not module.startswith("absl") else ():
            default = "" if flag.default in (None, False, [], "") else f" (default: {flag.default})"
            default = " (default: 0)" if flag.default == 0 and not flag.boolean else default
            text = " ".join(flag.help.split("\n    repeat this option")[0].rstrip(";").split())
            lines += [
                f"  --{flag.name}",
                textwrap.indent(textwrap.fill(text + default, 90), " " * 6),
            ]
    return "\n".join(lines)
