"""The `tpgn` program, which runs the binary that its first argument names."""

import difflib
import importlib.metadata
import runpy
import sys

COMMANDS = {
    "caption": "Describe photos",
    "prepare": "Turn captions and photos into training data",
    "parse": "Make constituency trees for captions",
    "pretrain": "Pretrain a TPGN as a sentence autoencoder",
    "train": "Train a captioner",
    "average": "Average the weights of runs that started from one model",
    "evaluate": "Score a model or a results file",
    "score": "Say how likely a model finds given captions",
    "surprisal": "Show how much each rule and word of a parsed caption surprises an R-RNN",
    "inspect": "Study a TPGN's unbinding vectors",
    "illustrate": "Draw one photo with a caption for each of several patterns",
    "export": "Write a model for TF Serving, or for LiteRT",
    "serve": "Serve a model, with a page on which to try photos",
    "reproduce": "Test the papers' claims, and write the tables of the results page",
    "benchmark": "Measure speed, memory and fine-tuning",
    "captcha_collect": "Let your team describe photos",
    "captcha_pool": "Choose the photos that machines caption badly",
    "captcha_audit": "Measure how often people and machines pass",
    "captcha_serve": "Run the CAPTCHA",
    "captcha_renewal": "See and remove what visitors have added to a pool",
}


def _usage() -> str:
    commands = "".join(f"  {name:17}{summary}\n" for name, summary in COMMANDS.items())
    return (
        f"Usage: tpgn COMMAND [--flag=value …]\n\nCommands:\n{commands}\n"
        "`tpgn COMMAND --help` lists a command's flags."
    )


def main() -> None:
    """Runs `tpgn COMMAND …` exactly as `python -m tpgn_tf.experiments.COMMAND …`."""
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in ("--help", "-h", "help"):
        print(_usage())
    elif name == "--version":
        print("tpgn-tf", importlib.metadata.version("tpgn-tf"))
    elif name in COMMANDS:
        del sys.argv[1]
        try:
            runpy.run_module(f"tpgn_tf.experiments.{name}", run_name="__main__", alter_sys=True)
        except ModuleNotFoundError as error:  # As in an installation with TPGN_ONLY.
            sys.exit(f"tpgn {name}: needs {error.name}. Install the whole of tpgn-tf for this.")
    else:
        close = difflib.get_close_matches(name, COMMANDS, n=1)
        hint = f"Did you mean `tpgn {close[0]}`?" if close else "See `tpgn --help`."
        print(f"tpgn: there is no command {name!r}. {hint}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
