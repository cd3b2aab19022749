"""`--import`, which runs users' modules before the other flags are read."""

import argparse
import importlib
import sys
import traceback
from pathlib import Path

from absl import flags

from tpgn_tf import runtime
from tpgn_tf.errors import TpgnError


def define_flag() -> None:
    if "import" not in flags.FLAGS:
        flags.DEFINE_multi_string(
            "import",
            [],
            "A module or .py file that registers a cell, an architecture, a loss term, a backbone "
            "or a decoding constraint. May be repeated.",
        )


def peek(argv: list[str], name: str) -> list[str]:
    """A flag's values, before there is any definition of the flags that depend on them."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(f"--{name}", f"-{name}", action="append", nargs="?", dest="values")
    return list(filter(None, parser.parse_known_args(argv[1:])[0].values or ()))


def load(argv: list[str], long_job: bool = False) -> list[str]:
    """Imports what `--import` names. A module is also looked for in the working folder."""
    for given in peek(argv, "import") if "import" in flags.FLAGS else ():
        runtime.start_tensorflow(long_job)
        path = Path(given)
        folder, name = (path.parent, path.stem) if path.suffix == ".py" else (Path(), given)
        sys.path.append(str(folder.resolve()))
        try:
            module = importlib.import_module(name)
        except Exception as error:
            raise TpgnError(f"--import={given}: {_cause(error, name)}") from None
        if path.suffix == ".py" and Path(module.__file__ or "").resolve() != path.resolve():
            raise TpgnError(f"--import={given}: another module is called {name}. Rename the file.")
    return argv


def _cause(error: Exception, name: str) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
        return "no such module. Give its name, or the path of its .py file."
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{f.filename}, line {f.lineno}: " for f in frames if f.name == "<module>"]
    return f"{''.join(places[:1])}{type(error).__name__}: {error}"
