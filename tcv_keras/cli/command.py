"""What every command shares: flags, help, output and the handling of errors."""

import errno
import io
import json
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from tqdm.contrib.logging import logging_redirect_tqdm

from tcv_keras import errors
from tcv_keras.data.user_files import stream_texts
from tcv_keras.errors import InputError
from tcv_keras.files.json_lines import json_pieces
from tcv_keras.plan.options import check_declining
from tcv_keras.process.interrupts import INTERRUPTED, raise_at_interrupt
from tcv_keras.process.memory import collect_garbage_rarely
from tcv_keras.tables.columns import Columns
from tcv_keras.tables.text_files import Dialect, names_a_file

_DIALECT = ("encoding", "separator", "header", "sheet")
_LOST_WORKER = ("UnavailableError", "AbortedError", "CancelledError", "DeadlineExceededError")


class _YesOrNo(flags.BooleanFlag):
    def parse(self, argument: Any) -> None:
        super().parse({"yes": True, "no": False, "none": False}.get(str(argument).lower(), argument))


class _WarnOnce(logging.Filter):
    """Leaves out a message that has been given as a warning before."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._warned
        if record.levelno >= logging.WARNING:
            self._warned.add(record.getMessage())
        return is_new


class Command:
    """A command's own flags, so that several commands can be imported into one process."""

    trains = False

    def __init__(self, usage: str) -> None:
        self._usage = usage
        self.flags = flags.FlagValues()
        self.flags.set_gnu_getopt()

    def add(self, name: str, kind: type, meaning: str, default: object = None) -> None:
        define = {
            str: flags.DEFINE_string,
            int: flags.DEFINE_integer,
            float: flags.DEFINE_float,
            bool: flags.DEFINE_bool,
            tuple: flags.DEFINE_list,
            list: flags.DEFINE_multi_string,  # The flag can be repeated.
        }
        define[kind](name, default, meaning, flag_values=self.flags)  # type: ignore[operator]
        self.flags[name].help = meaning  # absl adds a remark of its own to a flag that can be repeated.

    def add_data_dir(self) -> None:
        self.add("data_dir", str, "A folder with the benchmarks' and taxonomies' original files.")

    def data_dir(self) -> Path | None:
        return Path(self.flags.data_dir).expanduser() if self.flags.data_dir else None

    def add_dialect(self) -> None:
        """Adds the flags of every command that reads a user's file. They hold for all the files that it reads."""
        if "encoding" not in self.flags:
            self.add(
                "encoding", str, "The encoding of files that are not UTF-8, such as cp1251, if it is detected wrongly."
            )
            self.add("separator", str, "The character between a file's columns, or tab, or none for one column.")
            meaning = "Whether a file's first row names its columns: --header=yes or --header=no."
            flags.DEFINE_flag(_YesOrNo("header", None, meaning), self.flags)
            self.add("sheet", str, "The sheet to read of a workbook that has several, or some, as in Jan,Feb.")

    def dialect(self) -> Dialect:
        return Dialect(*(self.flags[name].value for name in _DIALECT if name in self.flags))

    def add_columns(self, labelled: bool) -> None:
        self.add_dialect()
        self.add(
            "text_column",
            list,
            "The column of the texts, by name or by number from 1. Several, as in subject,body, are joined.",
        )
        self.add("text_b_column", list, "The column of each pair's second text.")
        if labelled:
            self.add("label_column", list, "The column of the labels, several with 0 or 1 for a class each, or none.")
            self.add("score_column", list, "The column of each pair's score.")
            self.add("label_separator", str, "What separates several labels in one cell, or none.")

    def columns(self, config: Mapping[str, Any] | None = None) -> Columns:
        """With a run's `config`, its training file's columns stand in for flags that were not given."""
        values = self.flags.flag_values_dict()
        names: dict[str, Any] = {}
        for role in ("text", "label", "text_b", "score"):
            repeats = values.get(f"{role}_column") or [None]
            names[role] = tuple(repeats) if repeats[1:] else repeats[0]
        given = Columns(**names, label_separator=values.get("label_separator"))
        return given.after(config) if config else given

    def add_rename(self) -> None:
        self.add(
            "rename", list, "OLD=NEW renames a class in every file, or merges it into another. Repeat it for more."
        )

    def add_declining(self) -> None:
        self.add("min_precision", float, "Answer only where held-out texts were right this often, such as 0.95.")
        self.add("threshold", str, "Answer only from this probability up. A class can have its own: 0.7,other=0.95.")

    def declining(self) -> dict[str, Any]:
        given = {name: self.flags[name].value for name in ("threshold", "min_precision")}
        check_declining(**given)
        return given

    def add_untuned_encoder(self) -> None:
        self.add(
            "encoder", str, "The pretrained model that compares the texts. Default: a compact one for their language."
        )

    def add_texts(self) -> None:
        self.add(
            "data",
            str,
            "A file of texts. Without it and without arguments, one text a line from standard input.",
        )
        self.add_columns(labelled=False)

    def texts(
        self, arguments: Sequence[str], pairs: bool = False, config: Mapping[str, Any] | None = None
    ) -> Iterator[tuple[str, ...]]:
        if not arguments:
            return stream_texts(self.flags.data or "-", self.columns(config), pairs, dialect=self.dialect())
        if file := next(filter(names_a_file, arguments), None):
            raise InputError(f"{file!r} looks like a file. Give it with --data, or on standard input if it is a text.")
        if self.flags.data:
            raise InputError("Give texts either as arguments or with --data, not both.")
        if pairs and len(arguments) % 2:
            raise InputError("This model scores pairs. Give two texts for each.")
        texts = [os.fsencode(argument).decode(errors="replace") for argument in arguments]
        return zip(texts[::2], texts[1::2], strict=True) if pairs else zip(texts, strict=True)

    def required(self, name: str) -> str:
        if not self.flags[name].value:
            raise InputError(f"--{name} is needed. {self.flags[name].help}")
        return str(self.flags[name].value)

    def run(self, main: Callable[[list[str]], None], takes_arguments: bool = True) -> None:
        """Calls `main` with the positional arguments. Whatever a user can put right ends as one line."""
        collect_garbage_rarely()
        errors.is_command = True
        log = logging.getLogger("tcv_keras")
        log.setLevel(logging.INFO)
        log.propagate = False
        handler = logging.StreamHandler()
        handler.addFilter(_WarnOnce())
        log.addHandler(handler)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            raise_at_interrupt()
            options = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
            if {"-h", "--help", "--helpfull", "--helpshort"} & set(options):
                print(self._help(full="--helpfull" in options))
            else:
                arguments = self.flags(sys.argv)[1:]
                if arguments and not takes_arguments:
                    raise InputError(
                        f"Unexpected argument {arguments[0]!r}. Write flags as --name=value; --help lists them."
                    )
                self.dialect()  # A wrong value is refused at once.
                with logging_redirect_tqdm([log]):
                    main(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except (Exception, KeyboardInterrupt) as error:
            if _is_interruption(error):
                print("Interrupted." + " Training resumes when you repeat its command." * self.trains, file=sys.stderr)
                sys.exit(INTERRUPTED)
            if not (message := _message(error, self.trains)):
                raise
            sys.exit("Error: " + " ".join(message.splitlines()))

    def _help(self, full: bool) -> str:
        return "\n".join([self._usage.strip(), "", *self._flag_lines(self.flags._flags())])

    def _flag_lines(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            flag = self.flags[name]
            default = "" if flag.default in (None, False, "") else f" Default: {flag.default}."
            yield from textwrap.wrap(
                f"--{name:<20} {flag.help}{default}", 110, initial_indent="  ", subsequent_indent=" " * 25
            )


def print_json_lines(rows: Iterable[object]) -> None:
    for row in rows:
        sys.stdout.writelines(json_pieces(row))
        print()


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def print_brief_json(value: Mapping[str, Any]) -> None:
    """Gives each key one line, or one for each item of a list of objects, so that a result fits a screen."""

    def lines(item: Any) -> str:
        if isinstance(item, list) and item and isinstance(item[0], dict):
            return "[\n" + ",\n".join(f"    {json.dumps(each, ensure_ascii=False)}" for each in item) + "\n  ]"
        return json.dumps(item, ensure_ascii=False)

    print("{\n" + ",\n".join(f"  {json.dumps(key)}: {lines(item)}" for key, item in value.items()) + "\n}")


def split_paths(given: str) -> list[str]:
    """Splits a comma-separated list of paths, unless the commas belong to one file's name."""
    parts = [part.strip() for part in given.split(",")]
    return [given] if Path(given).expanduser().exists() or not Path(parts[0]).expanduser().exists() else parts


def _is_interruption(error: BaseException | None) -> bool:
    """A library that is interrupted while it is imported may raise an error of its own instead."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interruption(error.__context__))


def _message(error: BaseException, trains: bool) -> str | None:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, flags.CantOpenFlagFileError):
        return f"{str(error).removeprefix('ERROR:: ')}. Check the path of --flagfile."
    if isinstance(error, flags.Error):
        return f"{str(error).rstrip('.')}. --help lists the flags; put -- before another argument with a leading dash."
    # A full disk is told by the message, because TensorFlow and HDF5 wrap the system's error in their own types.
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in f"{error} {error.__context__}":
            return (
                f"The disk is full ({os.strerror(code)}). "
                "Free some space and repeat the command; finished work is kept."
            )
    if os.environ.get("TF_CONFIG") and type(error).__name__ in _LOST_WORKER:
        return "A worker has stopped or cannot be reached. Start all of them again, and training resumes."
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'}: {error.strerror or error}. Check the path and its permissions."
    if isinstance(error, MemoryError):
        return "Out of memory. Use less data" + (", or lower --batch_size or --max_length." if trains else ".")
    return None
