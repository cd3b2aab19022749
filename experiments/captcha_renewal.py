"""Shows what visitors have added to a pool, and removes photos from it while it is served.

    tpgn captcha_renewal --pool_dir=pool [--remove=PHOTO]… [--save]

Prints a table with a row for each description: the photo, what became of it, whether the words are
now a reference, and the words. Every replica that shares the store follows a removal at once.
"""

from pathlib import Path

from absl import flags

from tpgn_tf.captcha.pool import ledger, selection
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server.store import Store
from tpgn_tf.data.photos.photo_names import NameIndex
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import captcha_flags, command
from tpgn_tf.io import files, progress, spreadsheet

_POOL_DIR = captcha_flags.pool_dir()
_STORE = captcha_flags.store()
_REMOVE = flags.DEFINE_multi_string("remove", [], "A photo's name. May be repeated.")
_SAVE = flags.DEFINE_bool(
    "save", False, "Write the changes into the pool's folder, for an audit or a backup."
)


def main(_: list[str]) -> None:
    command.need(_POOL_DIR)
    pool = Pool.open(Path(_POOL_DIR.value))
    store = captcha_flags.open_store(_STORE, pool)
    names = {photo.key: photo.name for photo in [*pool.photos, *pool.waiting]}
    index, keys = NameIndex(names.items()), []
    for name in _REMOVE.value:
        if len(found := index.matches(name)) != 1:
            raise TpgnError(
                f"--remove={name} fits {len(found)} photos. Name one as the table does."
            )
        keys.append(found[0][0])
    for key in keys:
        store.append(ledger.KEY, ledger.event("removed", key))

    events = _applied(pool, store)
    references = {photo.key: photo.references for photo in events.pool().photos}
    print(spreadsheet.row(["photo", "state", "reference", "description"], "\t"), end="")
    for key, name in names.items():
        state = events.fates.get(key, "waiting" if key in events.waiting else "joined")
        for text in events.descriptions.get(key, {}).values() or [""] * (key in events.fates):
            used = "yes" if text in references.get(key, ()) else "no"
            print(spreadsheet.row([name, state, used, text], "\t"), end="")
    if _SAVE.value:
        with files.lock_folder(pool.folder):
            pool = _applied(Pool.open(pool.folder), store).pool()
            selection.check_size(pool, len(pool.shown))
            pool.save()
        progress.say(f"Revision {pool.revision} shows {len(pool.shown):,} photos.")


def _applied(pool: Pool, store: Store) -> ledger.Ledger:
    events = ledger.Ledger(pool)
    for event in store.since(ledger.KEY, 0):
        events.apply(event)
    return events


if __name__ == "__main__":
    command.run(main)
