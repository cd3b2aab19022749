"""Runs the benchmark that its first argument names, or else `models`."""

import runpy
import sys

BENCHMARKS = {
    "models": "Training, beam search and the backbones, beside their peers (the default)",
    "cold_start": "Captioning one photo in a new process",
    "litert": "A model's LiteRT exports beside TensorFlow: speed, memory and captions",
    "coco_size": "Preparing and training on as much data as COCO has",
    "serving": "The speed and memory of `tpgn serve`",
    "captcha_load": "The CAPTCHA's server under load",
    "fine_tuning": "What the fine_tune preset learns, and what it keeps",
    "confidence": "How well a model's confidence sorts its captions",
    "naming": "How often captions name a photo's thing, and the cost in CIDEr",
}


def main() -> None:
    first = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if first in ("--help", "-h"):
        print("Usage: tpgn benchmark [NAME] [--flag=value …]\n\nBenchmarks:")
        print(*(f"  {name:14}{summary}" for name, summary in BENCHMARKS.items()), sep="\n")
        print("\n`tpgn benchmark NAME --help` lists its flags. Run nothing else meanwhile.")
        return
    name = "models" if first.startswith("-") else sys.argv.pop(1)
    if name not in BENCHMARKS:
        known = ", ".join(BENCHMARKS)
        print(f"tpgn benchmark: there is no {name!r}. Name one of {known}.", file=sys.stderr)
        sys.exit(2)
    runpy.run_module(f"tpgn_tf.experiments.benchmarks.{name}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
