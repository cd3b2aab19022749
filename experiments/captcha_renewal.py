"""Shows what visitors have added to a pool, removes photos, and erases visitors' words.

    tpgn captcha_renewal --pool_dir=pool [--remove=PHOTO]… [--erase=TEXT]… [--save]

Prints a table with a row for each description: the photo, what became of it, whether the words are
now a reference, and the words. Every replica that shares the store follows a change at once.
"""

from collections.abc import Callable
from pathlib import Path

from tpgn_tf.captcha import visitors
from tpgn_tf.captcha.grading.rank_grader import photos_needed
from tpgn_tf.captcha.pool import selection
from tpgn_tf.captcha.pool.pool import Pool
from tpgn_tf.captcha.server import moderation, records
from tpgn_tf.captcha.server.ledger import Ledger
from tpgn_tf.captcha.server.store import Store, StoreOptions
from tpgn_tf.errors import TpgnError
from tpgn_tf.experiments import command, flags
from tpgn_tf.io import files, progress, spreadsheet

_POOL_DIR = flags.DEFINE_string("pool_dir", "", "The pool, as the server has it.")
_SETTINGS = flags.settings(StoreOptions)
_REMOVE = flags.DEFINE_multi_string("remove", [], "A photo's name. May be repeated.")
_ERASE = flags.DEFINE_multi_string(
    "erase", [], "Erase every description that has this text, in any letter case. May be repeated."
)
_ERASE_ADDRESS = flags.DEFINE_multi_string(
    "erase_address",
    [],
    "Erase every description that came from this IP address. Needs the server's "
    "TPGN_CAPTCHA_SECRET. May be repeated.",
)
_ERASE_ALL = flags.DEFINE_bool("erase_all", False, "Erase every description that visitors gave.")
_SAVE = flags.DEFINE_bool(
    "save", False, "Write the changes into the pool's folder, for an audit or a backup."
)


def main(_: list[str]) -> None:
    command.need(_POOL_DIR)
    chosen, folder = _to_erase(), Path(_POOL_DIR.value)
    pool = Pool.open(folder)
    store = StoreOptions(**flags.given(_SETTINGS)).open(folder, create=False)
    moderation.remove(pool, store, _REMOVE.value)
    if _ERASE.value or _ERASE_ADDRESS.value or _ERASE_ALL.value:
        _erase(pool, store, chosen)
    for row in moderation.table(Pool.open(folder), store):
        print(spreadsheet.row(row, "\t"), end="")
    if _SAVE.value:
        with files.lock_folder(folder):
            pool = Ledger.read(Pool.open(folder), store).pool()
            selection.check_size(pool, len(pool.shown))
            pool.save()
        progress.say(f"Revision {pool.revision} shows {len(pool.shown):,} photos.")


def _to_erase() -> Callable[[str, str], bool]:
    parts, clients = [text.strip().casefold() for text in _ERASE.value], set()
    if "" in parts:
        raise flags.Error("--erase needs some text. To erase everything, give --erase_all")
    if _ERASE_ALL.value and (parts or _ERASE_ADDRESS.value):
        raise flags.Error("--erase_all leaves nothing for --erase or --erase_address to choose")
    for text in _ERASE_ADDRESS.value:
        if not (address := visitors.client_at(text)):
            raise flags.Error(f"--erase_address={text} is not an IP address")
        hashed = records.address_hash(address)  # What a store has until a server migrates it.
        clients |= {hashed, records.client_id(records.read_secret(), hashed)}
    return lambda client, text: (
        _ERASE_ALL.value or client in clients or any(part in text.casefold() for part in parts)
    )


def _erase(pool: Pool, store: Store, chosen: Callable[[str, str], bool]) -> None:
    count = moderation.erase(pool, store, chosen)
    if not (count or _ERASE_ALL.value):
        raise TpgnError(
            "No description fits, so none was erased. Check the text or the address, and that "
            "--store and TPGN_CAPTCHA_SECRET are the server's."
        )
    progress.say(f"Descriptions erased: {count:,}.")
    shown = len(Ledger.read(Pool.open(pool.folder), store).pool().shown)
    if shown < (needed := photos_needed(pool.top_share)):
        progress.error(
            f"{pool.folder}: now shows {shown} photos, and nobody can pass with fewer than "
            f"{needed}. Add some with `tpgn captcha_pool`."
        )


if __name__ == "__main__":
    command.run(main)
