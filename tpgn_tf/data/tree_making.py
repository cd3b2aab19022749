"""Parses a collection of captions, on several processes, and goes on from where it was stopped."""

import concurrent.futures
import functools
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.dataset import MAX_WORDS
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.parser import OVERPARSING, Parser
from tpgn_tf.io import files, progress
from tpgn_tf.io.journal import Journal
from tpgn_tf.text.cleaning import clean_caption
from tpgn_tf.text.tokenizer import tokenize

_QUEUED = 1024


def write_trees(
    photos: Sequence[CaptionedPhoto],
    model: Path,
    path: Path,
    jobs: int,
    overparsing: int,
    overwrite: bool = False,
) -> tuple[int, int]:
    """Writes `photo#n`, a tab and a tree for each caption. The file appears only when it is whole.

    Until then the trees gather in a journal beside it, from which a stopped run takes them again.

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
    with files.lock_file(path):
        journal = _journal(path, model, overparsing, overwrite)
        trees, distinct = journal.entries, dict.fromkeys(texts.values())
        remaining = [text for text in distinct if text not in trees]
        results = _parse_in_workers(remaining, model, overparsing, jobs)
        done = len(distinct) - len(remaining)
        for text, tree in progress.bar(
            results, total=len(distinct), initial=done, unit=" captions"
        ):
            journal.add(text, tree)
        lines = [f"{key}\t{trees[text]}\n" for key, text in texts.items() if trees[text]]
        if lines:
            files.write_text(path, "".join(lines))
        journal.remove()
    if not lines:
        raise TpgnError(
            "The parser found a tree for no caption. Check `captions` and `parser_model`."
        )
    return len(lines), len(sentences) - len(lines)


def _journal(path: Path, model: Path, overparsing: int, overwrite: bool) -> Journal:
    """Each text's tree in brackets, or "". The journal's first form, a folder, is carried over."""
    folder, rows = path.with_name(f"{path.name}.unfinished"), []
    if (old := folder / "trees.tsv").is_file():
        effort = "" if overparsing == OVERPARSING else f"\t{overparsing}"
        heading, *rows = os.fsdecode(old.read_bytes()).split("\n")
        if heading != f"{model.resolve()}{effort}":
            rows = []
            if not overwrite:
                raise TpgnError(
                    f"{folder}: holds the work of a stopped run with other settings. Run that "
                    "command again to finish it, or give `overwrite` to discard it."
                )
        old.unlink()
        (folder / ".lock").unlink(missing_ok=True)
        folder.rmdir()
    journal = Journal(path, {"model": str(model.resolve()), "overparsing": overparsing}, overwrite)
    for text, _, tree in (row.partition("\t") for row in rows[:-1]):  # The last may be cut short.
        journal.add(text, tree)
    return journal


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
