"""Puts a task's paths into a shell command, so that a path is only ever a path."""

import re
from collections.abc import Sequence

# `${paths}` is a shell variable, and a backslash would escape the quote that we put next.
_PLACEHOLDER = re.compile(r"(?<![$\\])\{paths\}")
# Not a number, which `>` would take for a descriptor, and no `=`, which could assign.
_PLAIN = re.compile(r"(?!\d+\Z)[\w@%+:./-]+", re.ASCII)
# Constructs with quoting rules of their own, or with parentheses that do not pair up.
_UNFOLLOWED = re.compile(r"`|<<|\$'|\$\[|\(\(|\$\{(?!\w+\})|\bcase\b|\\\n")


def fill(command: str, paths: Sequence[str]) -> str:
    """Replace `{paths}` with the paths, each one word, with `./` before a leading dash."""
    paths = [f"./{path}" if path.startswith("-") else path for path in paths]
    places = list(_PLACEHOLDER.finditer(command))
    if not places:
        return command

    prelude = ""
    words = [path if _PLAIN.fullmatch(path) else _quoted(path) for path in paths]
    if words != paths and _UNFOLLOWED.search(command, 0, places[-1].start()):
        # We may misread the quoting here, but a variable's value is never parsed as code.
        prelude = "".join(f"export NIGHTCREW_PATH_{n}={word}; " for n, word in enumerate(words))
        words = [f'"${{NIGHTCREW_PATH_{n}}}"' for n in range(len(words))]

    def insertion(place: re.Match[str]) -> str:
        return _insertion(command[: place.start()], command[place.end() :], words)

    return prelude + _PLACEHOLDER.sub(insertion, command)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def _insertion(before: str, after: str, words: Sequence[str]) -> str:
    """The text that gives `words` when it stands between `before` and `after`."""
    joined = " ".join(words)
    if _PLAIN.fullmatch(joined):
        return joined
    start = _enclosure(before)
    if start is None:
        return joined
    quote, inside = before[start], before[start + 1 :]
    if quote == "#":
        return ""
    rest = after.partition(quote)[0]
    if re.search(r"\s", inside + rest):
        # A quoted phrase, as in `sh -c 'lint {paths}'`, may be parsed by a second shell.
        if quote == '"':
            inside = re.sub(r'\\([\\"$`])', r"\1", inside)
        phrase = _insertion(inside, rest, words)
        if all(map(_PLAIN.fullmatch, phrase.split(" "))):
            return phrase
        joined = _quoted(phrase)
    return quote + joined + quote


def _enclosure(text: str) -> int | None:
    """Where the quote or comment that is still open at the end of `text` began."""
    opened: list[int] = []
    word_start = True
    index = 0
    while index < len(text):
        char = text[index]
        within = text[opened[-1]] if opened else "("
        separates = False
        if within in "'#":
            if char == ("'" if within == "'" else "\n"):
                opened.pop()
                separates = within == "#"
        elif char == "\\" or text.startswith("$$", index):
            index += 1
        elif text.startswith("$(", index):
            opened.append(index)
            index += 1
            separates = True
        elif within == '"':
            if char == '"':
                opened.pop()
        elif char in "'\"(" or (char == "#" and word_start):
            opened.append(index)
            separates = char == "("
        elif char == ")" and opened:
            separates = text[opened.pop()] == "("
        else:
            separates = char in " \t\n;&|<>"
        word_start = separates
        index += 1
    return opened[-1] if opened and text[opened[-1]] in "'\"#" else None
