"""Lists the tests in a source file, and whether each runs and verifies anything.

Python is parsed. Other languages are read by their usual syntax, with patterns that take linear
time, since a worker chooses the text.
"""

import ast
import re
import threading
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_VERIFYING = re.compile(
    r"assert|expect|raises|warns|should|verify|check|throw|reject|require|fail|panic|unwrap"
    r"|^(Error|Fatal)f?$",
    re.IGNORECASE,
)
_PYTHON_SKIP = re.compile(
    r"(importor)?skip(if|If|Unless|Test)?|SkipTest|xfail|expectedFailure|_exit"
)
_NAMED_IN_QUOTES = (
    r"""(?<![.\w])[xf]?(?:it|test)(?:\.\w+){0,3}[\s(]\s{0,40}["'`]([^\n"'`]{0,300})"""
)
_ANNOTATED = r"(?:\#\[(?:\w+::)?test|@(?:Parameterized)?Test|\[(?:Fact|Test))\b"
_ANNOTATED += r"(?s:.{0,400}?)\b(?:fn|fun|void|Task)\s+(\w+)"
# For each kind of file: what defines a test, and what keeps one from counting.
_SYNTAX = {
    r"[cm]?[jt]sx?|rb": (
        _NAMED_IN_QUOTES,
        r"\b(?:it|test|describe|suite|t|this)\.(?:skip\w*|only|todo|failing|fails)\b"
        r"|\b(?:xit|fit|xtest|xdescribe|fdescribe)\(|\bprocess\.exit\("
        r"""|["'`],\s{0,40}\{\s{0,40}(?:skip|todo|only)\b""",
    ),
    "rs": (_ANNOTATED, r"\#\[(?:ignore|should_panic|cfg\((?:any\(\)|false)\))"),
    "java|kt|cs": (_ANNOTATED, r"@(?:Disabled|Ignore)|\[Ignore|\bassume(?:True|False)\("),
    "go": (r"\bfunc\s+(Test\w+)\(", r"\.Skip(?:f|Now)?\(|go:build ignore|\bos\.Exit\(0"),
    "py": (r"\bdef\s+(test\w*)", r"@(?:\w+\.){0,3}(?:skip|xfail)"),
}
_COMMENT = re.compile(r"(?<!\S)(?:/\*(?s:.*?)(?:\*/|\Z)|//(?!go:).*)")
_TRIVIAL = re.compile(r"\b(?:assert[\w.!]{0,20}|expect)\(\s{0,9}(?:true|1)\s{0,9}\).*")
_CALL = re.compile(r"\b(\w+)(?:!?\(|\.(?=\w))")
_RETURNS_AT_ONCE = re.compile(r"[^\n]*\{\s*\n\s*return;?\s*\n")
_TABLE_DRIVEN = re.compile(r"parametrize|subTest|\.each\b|ParameterizedTest|\bt\.Run\(|\#\[case")
# A mixin's tests may be inherited in other files.
_HAS_TESTS = re.compile("^Test|Mixin$")

# Python 3.11's parser fails at random when two threads are in it.
_PARSING = threading.Lock()
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
_DEFINITIONS = _FUNCTIONS | ast.ClassDef


class SourceTest(NamedTuple):
    name: str
    verifies: bool
    skips: int
    calls: frozenset[str]


class SourceTests(NamedTuple):
    cases: list[SourceTest]
    # Skips that belong to no one test, and tests that run once for each row of a table.
    skips: int
    tables: int


def survey(path: str, text: str, *, parse: bool) -> SourceTests:
    tables = len(_TABLE_DRIVEN.findall(text))
    if parse and (module := python(text)):
        return SourceTests(list(_python_cases(module.body, 0)), _loose_skips(module.body), tables)
    kind = path.rpartition(".")[2]
    defines, skips = next(v for k, v in _SYNTAX.items() if re.fullmatch(k, kind))
    code = _COMMENT.sub("", text)
    found, cases = list(re.finditer(defines, code)), []
    for match, following in zip(found, [*found[1:], None], strict=False):
        end = following.start() if following else len(code)
        body = _TRIVIAL.sub("", code[match.end() : end])
        calls = frozenset(() if _RETURNS_AT_ONCE.match(body) else _CALL.findall(body))
        verifies = any(map(_VERIFYING.search, calls))
        cases.append(
            SourceTest(match[1], verifies, len(re.findall(skips, code[match.start() : end])), calls)
        )
    return SourceTests(
        cases, len(re.findall(skips, code[: found[0].start() if found else None])), tables
    )


def python(text: str) -> ast.Module | None:
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _python_cases(body: list[ast.stmt], inherited_skips: int) -> Iterator[SourceTest]:
    loose = [node for node in body if not isinstance(node, _DEFINITIONS)]
    marks = [node for node in loose if isinstance(node, ast.Assign) and _marks_all(node)]
    skips = inherited_skips + len(marks)
    collected = _collected([node for node in body if isinstance(node, ast.ClassDef)])
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name in collected:
            yield from _python_cases(node.body, skips + _skips(node.decorator_list))
        elif isinstance(node, _FUNCTIONS) and node.name.startswith("test"):
            if "fixture" not in _words(node.decorator_list):
                yield _case(node.name, node.body, skips + _skips(node.decorator_list))
        elif isinstance(node, ast.If | ast.Try | ast.With):
            dead = isinstance(node, ast.If) and isinstance(node.test, ast.Constant)
            yield from _python_cases(list(_reached([node])) if dead else node.body, skips)
    # A script with bare assertions is one test.
    if any(isinstance(node, ast.Assert) for node in loose):
        yield _case("(the file's own assertions)", loose, 0)


def _collected(classes: list[ast.ClassDef]) -> set[str]:
    """The classes whose tests a runner may find, in themselves or in a class that inherits them."""
    found: set[str] = set()
    for node in classes:
        bases = {_last_word(base) for base in node.bases} - {"object"}
        if bases or _HAS_TESTS.search(node.name):
            found |= {node.name, *bases}
    return found


def _case(name: str, body: list[ast.stmt], skips: int) -> SourceTest:
    nodes = [node for statement in _reached(body) for node in ast.walk(statement)]
    made = [node for node in nodes if isinstance(node, ast.Call)]
    calls = frozenset(_last_word(call.func) for call in made if not _is_hollow(call))
    asserts = any(isinstance(node, ast.Assert) and not _is_certain(node.test) for node in nodes)
    raised = [node.exc for node in nodes if isinstance(node, ast.Raise) and node.exc]
    verifies = asserts or bool(raised) or any(map(_VERIFYING.search, calls))
    return SourceTest(name, verifies, skips + _skips([call.func for call in made]), calls)


def _reached(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and isinstance(statement.test, ast.Constant):
            yield from statement.body if statement.test.value else statement.orelse
        else:
            yield statement
        if isinstance(statement, ast.Return):
            return


def _is_certain(test: ast.expr) -> bool:
    options = test.values if isinstance(test, ast.BoolOp) and type(test.op) is ast.Or else [test]
    return any(isinstance(option, ast.Constant) and option.value for option in options)


def _is_hollow(call: ast.Call) -> bool:
    name = _last_word(call.func)
    constant = bool(call.args) and all(isinstance(a, ast.Constant) for a in call.args)
    return name == "print" or (constant and name in ("assertTrue", "assertEqual"))


def _loose_skips(body: list[ast.stmt]) -> int:
    """Calls that end the module, or the whole session, as it is imported."""
    calls = (n.value for n in body if isinstance(n, ast.Expr))
    called = [call.func for call in calls if isinstance(call, ast.Call)]
    return _skips(called) + sum(_last_word(function) == "exit" for function in called)


def _marks_all(assignment: ast.Assign) -> bool:
    targets = _words(assignment.targets)
    return "__test__" in targets or ("pytestmark" in targets and bool(_skips([assignment.value])))


def _skips(nodes: list[ast.expr]) -> int:
    return sum(any(map(_PYTHON_SKIP.fullmatch, _words([node]))) for node in nodes)


def _words(nodes: list[ast.expr]) -> set[str]:
    return {_last_word(inner) for node in nodes for inner in ast.walk(node)}


def _last_word(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
