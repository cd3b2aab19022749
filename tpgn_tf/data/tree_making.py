"""Parses a collection of captions, on several processes, and goes on from where it was stopped."""

import concurrent.futures
import contextlib
import functools
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from tpgn_tf.data.captions.reader import CaptionedPhoto, clean_caption
from tpgn_tf.data.dataset import MAX_WORDS
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.parser import OVERPARSING, Parser
from tpgn_tf.io import files, progress
from tpgn_tf.text.tokenizer import tokenize

_QUEUED = 1024


def write_trees(
    photos: Sequence[CaptionedPhoto], model: Path, path: Path, jobs: int, overparsing: int
) -> tuple[int, int]:
    """Writes `photo#n`, a tab and a tree for each caption. The file appears only when it is whole.

    Until then the trees gather in a folder beside it, from which a stopped run takes them again.

    Returns:
      How many captions got a tree, and how many did not.
    """
    sentences = {
        f"{clean_caption(photo.name)}#{number}": tokenize(caption)
        for photo in photos
        for number, caption in enumerate(photo.captions)
    }
    texts = {
        key: " ".join(words) for key, words in sentences.items() if 0 < len(words) <= MAX_WORDS
    }
    if path.is_dir():
        raise TpgnError(f"{path}: is a folder. Name a file to write.")
    scratch = path.with_name(f"{path.name}.unfinished")
    with files.lock_folder(scratch):
        journal = scratch / "trees.tsv"
        trees = _parse_all(list(dict.fromkeys(texts.values())), model, overparsing, jobs, journal)
        lines = [f"{key}\t{trees[text]}\n" for key, text in texts.items() if trees[text]]
        if lines:
            files.write_text(path, "".join(lines))
        journal.unlink()
    with contextlib.suppress(OSError):
        (scratch / ".lock").unlink(missing_ok=True)
        scratch.rmdir()
    if not lines:
        raise TpgnError(
            "The parser found a tree for no caption. Check `captions` and `parser_model`."
        )
    return len(lines), len(sentences) - len(lines)


def _parse_all(
    texts: list[str], model: Path, overparsing: int, jobs: int, journal: Path
) -> dict[str, str]:
    """Gives each text's tree in brackets, or an empty string."""
    effort = "" if overparsing == OVERPARSING else f"\t{overparsing}"
    heading = os.fsencode(f"{model.resolve()}{effort}\n")
    kept = journal.read_bytes() if journal.exists() else b""
    # A kill may have cut the last line short, and another model's trees are of no use.
    kept = kept[: kept.rfind(b"\n") + 1] if kept.startswith(heading) else heading
    rows = (line.partition("\t") for line in kept[len(heading) :].decode().split("\n"))
    trees = {text: tree for text, _, tree in rows}
    remaining = [text for text in texts if text not in trees]
    with files.atomic_writer(journal) as file:
        file.write(kept)
    with journal.open("ab", buffering=0) as file:
        done = len(texts) - len(remaining)
        results = _parse_in_workers(remaining, model, overparsing, jobs)
        for text, tree in progress.bar(results, total=len(texts), initial=done, unit=" captions"):
            file.write(f"{text}\t{tree}\n".encode())
            trees[text] = tree
    return trees


def _parse_in_workers(
    texts: list[str], model: Path, overparsing: int, jobs: int
) -> Iterator[tuple[str, str]]:
    context = multiprocessing.get_context("spawn")
    pool = concurrent.futures.ProcessPoolExecutor(jobs, context, _follow_parent)
    remaining = iter(texts)
    try:
        while batch := list(itertools.islice(remaining, _QUEUED)):
            yield from zip(
                batch, pool.map(functools.partial(_parse, model, overparsing), batch), strict=True
            )
    except concurrent.futures.BrokenExecutor:
        raise TpgnError(
            f"The parser crashed. Check that {model} is a whole model, or lower `jobs` if memory "
            "ran out. The same command goes on from here."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


_parser = functools.cache(Parser)


def _parse(model: Path, overparsing: int, text: str) -> str:
    return str(_parser(model, overparsing).parse(text.split(" ")) or "")
