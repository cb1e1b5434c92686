"""usage: tcv cache
       tcv cache clear [KIND...]

Shows how much disk each kind of thing in the cache takes, or clears it. Without a KIND, all but the downloads are
cleared. Trained runs do not need the cache, but do not clear it while a model is training.
"""

from tcv_keras.cli.command import Command
from tcv_keras.errors import InputError
from tcv_keras.files.cache import KINDS, cache_root, disk_size, remove

COMMAND = Command(__doc__)


def main(arguments: list[str]) -> None:
    if arguments[:1] not in ([], ["clear"]) or not set(arguments[1:]) <= set(KINDS):
        raise InputError(f"Write `tcv cache`, or `tcv cache clear` with any of {', '.join(KINDS)}.")
    root = cache_root()
    if arguments:
        for kind in arguments[1:] or KINDS.keys() - {"downloads"}:
            for entry in (root / kind).glob("*"):
                remove(entry)
    print(root)
    for kind, meaning in KINDS.items():
        print(f"  {kind:<10} {disk_size(root / kind) / 1e6:>9,.1f} MB  {meaning}")


if __name__ == "__main__":
    COMMAND.run(main)
