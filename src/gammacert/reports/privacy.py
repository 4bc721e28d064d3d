"""Keep the folders of the user's machine out of pages, tables and plots, which get shared."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PureWindowsPath

from gammacert.reports.run import Run
from gammacert.reports.text import printable

# A path that leads out of the working folder starts with /, C:\, \\, ~/ or ../.
_ROOT = r"(?:(?:file://|~)?/|(?:[A-Za-z]:|\.\.)[/\\]+|\\\\+)"
_PATH = re.compile(rf"(?:\w\w+:)?({_ROOT}(?!/).+)", re.DOTALL)
# A folder's name may hold spaces, but a file's ending shows that the path is over.
_FOLDER = r"""(?:(?!\.\w+[\s:,'"])[^/\\:\n])*[^/\\\s'":][/\\]+"""
# A quote opens a word unless it ends one, as in kids'/a.png. The letter b opens quoted bytes.
_WORD_START = r"""(?<![^\s'"`(\[<=:,])(?<![^\Wb]['"])(?<!\wb['"])"""
_FOLDERS_IN_TEXT = re.compile(rf"{_WORD_START}{_ROOT}(?![\s/])(?:{_FOLDER})*(?=\S)")


class PublicText:
    """Shows a value with each path that leads out of the working folder cut to its last part.

    Other paths stay, since they say which input is meant and nothing about the machine.
    """

    def __init__(self, runs: Mapping[str, Run]) -> None:
        ids = dict.fromkeys(record.id for run in runs.values() for record in run.records)
        self._names = _short_names(list(runs)) | _short_names(list(ids))
        self._relative_ids = {name for name in ids if name not in self._names}
        # The folders that were typed are known exactly, however odd their names.
        typed = [
            value
            for one in (run.manifest for run in runs.values())
            for value in (
                *(one.model.name, one.data.name, *(span.name for span in one.box.spans)),
                *(one.settings.flat() | one.arguments.model_dump()).values(),
            )
        ]
        paths = [found[1] for value in typed if (found := _PATH.fullmatch(str(value)))]
        folders = {path[: path.rfind(PureWindowsPath(path).name)] for path in paths}
        self._folders = [
            re.compile(_WORD_START + re.escape(folder))
            for folder in sorted(filter(None, folders), key=len, reverse=True)
        ]

    def __call__(self, value: object) -> str:
        text = str(value)
        if text in self._names or text in self._relative_ids:
            return printable(self._names.get(text, text))
        for folder in self._folders:
            text = folder.sub("/", text)
        return printable(_FOLDERS_IN_TEXT.sub("", text))

    def shortens(self, name: str) -> bool:
        return name in self._names


def _short_names(names: list[str]) -> dict[str, str]:
    """Cut the names that are such paths to their last part, and number any that is taken."""
    paths = dict.fromkeys(name for name in names if re.match(_ROOT, name))
    taken, short = Counter(name for name in names if name not in paths), {}
    for path in paths:
        name = PureWindowsPath(path).name  # It splits at both kinds of slash.
        taken[name] += 1
        short[path] = name if taken[name] == 1 else f"{name} ({taken[name]})"
    return short
