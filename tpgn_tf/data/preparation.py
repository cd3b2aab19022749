"""Joins captions, features and trees into a data set."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from tpgn_tf.data import left_out as report
from tpgn_tf.data.captions.base import CaptionedPhoto
from tpgn_tf.data.dataset import FORMAT, MAX_WORDS, Dataset, Photo
from tpgn_tf.data.features import feature_store
from tpgn_tf.data.features.feature_sources import FeatureSource
from tpgn_tf.data.features.feature_store import FeatureStore
from tpgn_tf.data.left_out import LeftOut
from tpgn_tf.data.splits import RESTVAL, UNLISTED, Splitter, follow_folders
from tpgn_tf.data.text_only import read_text_only
from tpgn_tf.data.tree_index import TreeIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.grammar.tree_file import read_trees
from tpgn_tf.io import files, progress
from tpgn_tf.text.tokenizer import UNSPACED, UNSPACED_NOTE, tokenize
from tpgn_tf.text.vocabulary import UNKNOWN, Vocabulary

_MANY_UNKNOWN = 0.25
_Keys = dict[str, str | TpgnError]  # By place, as `FeatureSource.key` gives them.


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to prepare the data.

    Attributes:
      splitter: Draws the splits that the captions files do not give.
      keep_restval: Whether Karpathy's `restval` photos train, or are left out.
      min_count: How often a word must occur in the training captions to enter the vocabulary.
      vocabulary: A vocabulary to take in place of that one.
      trees: A file of the captions' trees.
      text: Files of captions that have no photo, in this `encoding` if one is named.
      replaced: What `foreign_files` gave. They are removed once the inputs have been checked.
    """

    splitter: Splitter = dataclasses.field(default_factory=Splitter)
    keep_restval: bool = True
    min_count: int = 5
    vocabulary: Vocabulary | None = None
    trees: Path | None = None
    text: Sequence[Path] = ()
    encoding: str = ""
    replaced: Sequence[Path] = ()


def foreign_files(folder: Path, overwrite: bool, inputs: Sequence[Path]) -> list[Path]:
    """Gives the files under our names that we did not write. They need `overwrite`."""
    store = feature_store.HEADER, feature_store.FORMAT.name
    marks = {
        "dataset.json": ("dataset.json", FORMAT.name),
        report.FILE: (report.FILE, "\t".join(report.HEADINGS)),
        **dict.fromkeys([feature_store.HEADER, feature_store.ROWS, feature_store.KEYS], store),
    }

    def is_marked(name: str, mark: str) -> bool:
        if not (folder / name).is_file():
            return False
        with (folder / name).open("rb") as file:
            return mark.encode() in file.read(64)

    there = (name for name in marks if (folder / name).exists())
    foreign = [folder / name for name in there if not is_marked(*marks[name])]
    for path in foreign:
        if not overwrite:
            raise TpgnError(
                f"{path}: was not written by `tpgn prepare`, and would be replaced. Choose another "
                "`data_dir`, or give `overwrite`."
            )
        files.require_writable(path, "data_dir", overwrite, inputs)
    return foreign


def prepare(
    captioned: Sequence[CaptionedPhoto], source: FeatureSource, folder: Path, recipe: Recipe
) -> tuple[Dataset, LeftOut]:
    """Writes a data set into `folder`, keeping the features that are already there.

    Features can take hours, so every other input is checked before them.
    """
    left_out = LeftOut()
    located = _locate(_wanted(captioned, recipe, left_out), source, left_out)
    photos = {place: photo for place, entry in located.items() if (photo := _text(entry, left_out))}
    follow_folders(photos)
    checked = progress.bar(photos, desc="Checking", unit=" photos", delay=2)
    keys = {place: source.key(place) for place in checked}
    photos = _split(photos, keys, recipe.splitter, left_out)
    text = read_text_only(recipe.text, list(photos.values()), left_out, recipe.encoding)
    vocabulary = _vocabulary(list(photos.values()), text, recipe)
    if recipe.trees:
        _attach_trees(list(photos.values()), recipe.trees)

    with files.lock_folder(folder):
        for path in recipe.replaced:
            path.unlink()
        store = FeatureStore(folder, source.backbone)
        kept = _store_features(photos, keys, source, store, left_out)
        if len(kept) < len(photos):
            vocabulary = _vocabulary(kept, text, recipe)
        dataset = Dataset(folder, source.backbone, vocabulary, kept, text)
        left_out.write(folder)
        dataset.save()
    _warn_if_too_small(dataset, recipe)
    if any(UNSPACED.search(tokens) for photo in kept for tokens in photo.tokens):
        progress.say(UNSPACED_NOTE)
    return dataset, left_out


def _wanted(
    captioned: Sequence[CaptionedPhoto], recipe: Recipe, left_out: LeftOut
) -> Iterator[CaptionedPhoto]:
    for entry in captioned:
        for refused in entry.refused:
            left_out.add(refused.reason, entry.name, [refused.text], refused.detail)
        if entry.split == UNLISTED:
            left_out.add("in no split list", entry.name, entry.captions)
        elif entry.split == RESTVAL and not recipe.keep_restval:
            left_out.add("restval", entry.name, entry.captions)
        elif not entry.captions and not entry.refused:
            left_out.add("blank", entry.name, [""])
        elif entry.captions:
            split = "train" if entry.split == RESTVAL else entry.split
            yield CaptionedPhoto(entry.name, entry.image_id, split, list(entry.captions))


def _locate(
    entries: Iterator[CaptionedPhoto], source: FeatureSource, left_out: LeftOut
) -> dict[str, CaptionedPhoto]:
    """Finds each photo, and joins the entries that spell one photo's name in different ways."""
    located: dict[str, CaptionedPhoto] = {}
    missing = []
    for entry in entries:
        if (place := source.locate(entry)) is None:
            missing.append(entry.name)
            left_out.add("photo missing", entry.name, entry.captions)
        elif located.setdefault(place, entry) is not entry:
            located[place].merge(entry, place)
    if len(missing) > len(located):
        raise TpgnError(
            f"{len(missing):,} of {len(missing) + len(located):,} photos, such as {missing[0]}, "
            f"were not found in {source.description}. Point it at the photos that the "
            "captions name."
        )
    return located


def _text(entry: CaptionedPhoto, left_out: LeftOut) -> Photo | None:
    """The photo with its usable captions. Its features and trees are still to come."""
    photo = Photo(entry.name, entry.image_id, None, entry.split or "", -1, [], [], [])
    for caption in entry.captions:
        tokens = tokenize(caption)
        if not tokens:
            left_out.add("blank", entry.name, [caption])
        elif len(tokens) > MAX_WORDS:
            left_out.add(f"over {MAX_WORDS} words", entry.name, [caption])
        else:
            photo.captions.append(caption)
            photo.tokens.append(" ".join(tokens))
            photo.trees.append(None)
    return photo if photo.captions else None


def _split(
    photos: dict[str, Photo], keys: _Keys, splitter: Splitter, left_out: LeftOut
) -> dict[str, Photo]:
    """Gives each photo its split, and leaves out the copies of held-out photos in other splits."""
    copies = collections.defaultdict(list)
    for place, photo in photos.items():
        copies[keys[place]].append(photo)
    clashes = splitter.assign(list(copies.values()))
    for photo, original in clashes:
        reason = f"copy of a {original.split} photo"
        left_out.add(reason, photo.name, photo.captions, f"the same as {original.name}")
    dropped = {id(photo) for photo, _ in clashes}
    return {place: photo for place, photo in photos.items() if id(photo) not in dropped}


def _training_sentences(photos: list[Photo], text: Sequence[list[str]]) -> Iterator[list[str]]:
    groups = itertools.chain((photo.tokens for photo in photos if photo.split == "train"), text)
    return (tokens.split(" ") for group in groups for tokens in group)


def _vocabulary(photos: list[Photo], text: Sequence[list[str]], recipe: Recipe) -> Vocabulary:
    if not photos:
        raise TpgnError(
            f"No caption is usable: each is blank, has over {MAX_WORDS} words, or belongs to a "
            "photo that is left out. Check `captions` and `restval`."
        )
    if not any(photo.split == "train" for photo in photos):
        raise TpgnError(
            f"None of the {len(photos):,} photos is in the train split. Add `captions` for "
            "training photos, or lower `val_share` and `test_share`."
        )
    if recipe.vocabulary:
        return recipe.vocabulary
    vocabulary = Vocabulary.from_sentences(_training_sentences(photos, text), recipe.min_count)
    if not vocabulary.words:
        raise TpgnError(
            f"No word occurs {recipe.min_count} times in the training captions. Lower `min_count`, "
            "or add captions."
        )
    return vocabulary


def _attach_trees(photos: list[Photo], path: Path) -> None:
    index = TreeIndex(progress.bar(read_trees(path), desc="Trees", unit=" trees", delay=2))
    for photo in photos:
        photo.trees = [index.find(photo.name, tokens.split(" ")) for tokens in photo.tokens]
    if not any(any(photo.trees) for photo in photos):
        raise TpgnError(
            f"{path}: no tree has the words of a caption, such as {photos[0].captions[0]!r}. "
            "Make trees for these captions with `tpgn parse`."
        )


def _store_features(
    photos: dict[str, Photo],
    keys: _Keys,
    source: FeatureSource,
    store: FeatureStore,
    left_out: LeftOut,
) -> list[Photo]:
    readable = {key: place for place in photos if isinstance(key := keys[place], str)}
    errors = source.fill(store, {key: readable[key] for key in readable if key not in store.rows})
    kept = []
    for place, photo in photos.items():
        key = keys[place]
        if isinstance(key, TpgnError) or key in errors:
            cause = str(key if isinstance(key, TpgnError) else errors[key])
            progress.error(cause)
            left_out.add("photo broken", photo.name, photo.captions, cause)
        else:
            photo.row, photo.path = store.rows[key], place if source.places_are_paths else None
            kept.append(photo)
    if 2 * len(kept) < len(photos):
        raise TpgnError(
            f"{len(photos) - len(kept):,} of {len(photos):,} photos in {source.description} "
            "cannot be read, for the reasons above. Copy or download them again."
        )
    return kept


def _warn_if_too_small(dataset: Dataset, recipe: Recipe) -> None:
    if recipe.splitter.val_share and not any(photo.split == "val" for photo in dataset.photos):
        progress.warn(
            "no photo fell into the val split, by which training chooses its best checkpoint. "
            "Raise `val_share`, or add photos."
        )
    unknown = total = 0
    for sentence in _training_sentences(dataset.photos, dataset.text):
        unknown += dataset.vocabulary.encode(sentence).count(UNKNOWN)
        total += len(sentence)
    if unknown > _MANY_UNKNOWN * total:
        fix = (
            "Check `vocabulary`"
            if recipe.vocabulary
            else "Unless this is for fine-tuning, lower `min_count` or add captions"
        )
        progress.warn(
            f"{unknown / total:.0%} of the training text is not in the vocabulary. {fix}."
        )
