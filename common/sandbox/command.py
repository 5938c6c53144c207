"""Puts paths or tests' names into a shell command, so that they are only ever text."""

import re
from collections.abc import Mapping, Sequence

# Not a number, which `>` would take for a descriptor, and no `=`, which could assign.
_PLAIN = re.compile(r"(?!\d+\Z)[\w@%+:./-]+", re.ASCII)
# Constructs with quoting rules of their own, or with parentheses that do not pair up.
_UNFOLLOWED = re.compile(r"`|<<|\$'|\$\[|\(\(|\$\{(?!\w+\})|\bcase\b|\\\n")


def fill(command: str, paths: Sequence[str]) -> str:
    """Replace `{paths}` with the paths, each one word, with `./` before a leading dash."""
    return fill_in(command, {"paths": paths})


def fill_in(command: str, values: Mapping[str, Sequence[str]]) -> str:
    """`fill`, for placeholders of any names. A value is never searched for placeholders."""
    # `${paths}` is a shell variable, and a backslash would escape the quote that we put next.
    placeholder = re.compile(rf"(?<![$\\])\{{({'|'.join(values)})\}}")
    last = {place[1]: place.start() for place in placeholder.finditer(command)}
    prelude, words = "", dict[str, list[str]]()
    for name, position in last.items():
        texts = [f"./{text}" if text.startswith("-") else text for text in values[name]]
        words[name] = [text if _PLAIN.fullmatch(text) else _quoted(text) for text in texts]
        if words[name] != texts and _UNFOLLOWED.search(command, 0, position):
            # We may misread the quoting here, but a variable's value is never parsed as code.
            stem = f"NIGHTCREW_{name.removesuffix('s').upper()}"
            prelude += "".join(f"export {stem}_{n}={word}; " for n, word in enumerate(words[name]))
            words[name] = [f'"${{{stem}_{n}}}"' for n in range(len(texts))]

    def insertion(place: re.Match[str]) -> str:
        return _insertion(command[: place.start()], command[place.end() :], words[place[1]])

    return prelude + placeholder.sub(insertion, command)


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
