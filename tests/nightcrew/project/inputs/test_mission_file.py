"""A mission loads as people write it, and each mistake is named with its line and its fix."""

import contextlib
import json
import subprocess
import sys
import tomllib

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from common.base.errors import NightcrewError
from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, Price, Rung
from nightcrew.project.inputs import mission_file
from nightcrew.project.inputs.json_schema import mission_schema

PLAIN = """\
name = "tidy"
goal = "Tidy the café."
[planner]
find = "git ls-files"
[worker]
command = "fix {paths}"
[judge]
gate = "make test"
"""
LOADED = Mission(
    name="tidy",
    goal="Tidy the café.",
    planner=PlannerSpec(find="git ls-files"),
    worker=(Rung(command="fix {paths}"),),
    judge=JudgeSpec(gate="make test"),
)
# Lines 9 to 12.
MODEL = 'model = "local"\n[models.local]\nprovider = "openai"\nname = "small"\n'
HOSTS = PLAIN + "[sandbox]\nhosts = "
FIND, COMMAND = 'find = "git ls-files"', 'command = "fix {paths}"'
VIA = PLAIN.replace(COMMAND, COMMAND + '\nvia = "openai:x"') + "[sandbox]\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "nightcrew.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return mission_file.load(path)

    return load


@pytest.fixture
def refusal(load):
    def refusal(content):
        with pytest.raises(NightcrewError, match=r"nightcrew\.toml") as caught:
            load(content)
        return str(caught.value)

    return refusal


def test_every_way_of_saving_gives_the_same_mission(load, save):
    assert load(save(PLAIN)) == LOADED


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", " \t\n\n  "),
        PLAIN.rstrip(),
        PLAIN.replace('"', "'"),
        PLAIN.replace("[worker]", "[[worker]]"),
    ],
)
def test_layout_does_not_change_the_mission(load, text):
    assert load(text) == LOADED


def test_a_ladder_with_a_named_model_loads(load):
    text = PLAIN.replace("[worker]", '[[worker]]\nmodel = "anthropic:big"\n[[worker]]')
    mission = load(text + MODEL + "price = { input = 1, output = 0.8 }\n[budget]\ntokens = 5e6")
    assert mission.worker == (Rung(model="anthropic:big"), Rung(command="fix {paths}"))
    assert mission.model("local").price == Price(input=1.0, output=0.8)
    assert mission.budget.tokens == 5_000_000


@pytest.mark.parametrize("retest", ["pytest {tests}", "jest {files}", True, False])
def test_the_merge_queues_keys_load_and_fit_the_schema(load, retest):
    text = PLAIN.replace(FIND, FIND + "\ntogether = true")
    text += f"parallel = 4\nretest = {json.dumps(retest)}"
    mission = load(text)
    assert mission.planner.together
    assert mission.judge == JudgeSpec("make test", parallel=4, retest=retest)
    jsonschema.validate(tomllib.loads(text), mission_schema())


@pytest.mark.parametrize("line", ["parallel = 0", "parallel = 257", "retest = 1", 'retest = "t"'])
def test_the_schema_refuses_wrong_values_of_the_merge_queues_keys(line):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(PLAIN + line), mission_schema())


def test_one_string_is_a_list_of_one(load):
    mission = load('non_goals = "No."\n' + PLAIN + '[repo]\nallow = "src/**"\ncarry = ".venv"')
    assert mission.non_goals == ("No.",)
    assert (mission.repo.allow, mission.repo.carry) == (("src/**",), (".venv",))


def test_a_leading_dot_slash_means_the_root(load):
    repo = load(PLAIN + '[repo]\ncarry = ["./x/", "x"]\nprotect = ["./a/**", "!./a/b"]').repo
    assert (repo.carry, repo.protect) == (("x",), ("/a/**", "!/a/b"))


def test_a_missing_or_empty_file_points_to_init(tmp_path, refusal):
    with pytest.raises(NightcrewError, match="nightcrew init"):
        mission_file.load(tmp_path / "absent.toml")
    assert "nightcrew init" in refusal("# nothing\n")


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("model = \u201cx\u201d", "curly quotes"),
        ('model = "x\u201d', "curly quotes"),
        ('\u00a0model = "x"', "no-break space"),
        ("model = local", 'in "quotes"'),
        ("time = 90m", 'in "quotes"'),
        ("network = True", "lower case"),
        ("tokens = 1,000", "no commas"),
        ("usd = $20", "dollar sign"),
        ('model: "x"', "equals sign"),
        ("// note", "comment with #"),
        ('model = "a\\d"', "Double each backslash"),
        ('model = "say "hi""', "quotes inside text"),
        ('model = "x', "Close the quote"),
        ("model = 'x", "Close the quote"),
        ('model = """x', "Close the quote"),
        ('allow = ["a",', "Close the quote or bracket"),
        ('gate = "again"', "already set"),
        ("[worker]", "[[worker]]"),
        ("<<<<<<< HEAD", "merge conflict"),
        ("```", "Markdown"),
    ],
)
def test_malformed_toml_shows_its_line_and_a_fix(refusal, line, fix):
    message = refusal(f"{PLAIN}{line}\n# the end\n")
    assert "line 9: This is not valid TOML" in message
    assert fix in message
    assert f"\n    {line}\n" in message


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (PLAIN.replace("gate", "gaet"), 8, "Did you mean gate?"),
        (PLAIN.replace("[worker]", "[[workers]]"), 5, "Did you mean worker?"),
        (PLAIN.replace("command", "cmd"), 6, "Did you mean command?"),
        (PLAIN.replace("[judge]", "[Judge]"), 7, "Did you mean judge?"),
        ('gate = "x"\n' + PLAIN.partition("[judge]")[0], 1, "It belongs under [judge]"),
        (PLAIN + 'done_when = "x"', 9, "above the first [table]"),
        (PLAIN + 'done-when = "x"', 9, "Did you mean done_when? That belongs at the top"),
        (PLAIN + "zzz = 1", 9, "The keys here are gate, model, fallback"),
        (PLAIN + MODEL + "price = { input = 1, outptu = 2 }", 13, "Did you mean output?"),
        (PLAIN.replace('gate = "make test"', ""), 7, "judge.gate is missing"),
        (PLAIN.replace('"make test"', '["make"]'), 8, "must be text in quotes, not a list"),
        (PLAIN.replace('"make test"', '" "'), 8, "judge.gate is blank"),
        (PLAIN.replace("make test", "a\\u0000"), 8, "NUL"),
        (PLAIN.replace("make test", "grep \\bx"), 8, "backspace"),
        (HOSTS + '["https://ann:pw@PyPI.org/simple"]', 10, '//...@PyPI.org/simple", which is not'),
        (HOSTS + '["https://pypi.org/simple"]', 10, 'Write "pypi.org".'),
        (HOSTS + '[".shop.test"]', 10, 'Write "*.shop.test".'),
        (HOSTS + '["caf\u00e9.test"]', 10, 'Write "xn--caf-dma.test".'),
        (HOSTS + '["a.test, b.test"]', 10, "its own pair of quotes"),
        (HOSTS + '["*"]', 10, "write network = true"),
        (HOSTS + '["10.0.0.0/8"]', 10, "List each address"),
        (HOSTS + '["a.test:70000"]', 10, 'like "pypi.org"'),
        (HOSTS + '["a.test"]\nnetwork = true', 10, "Keep one of the two"),
        (HOSTS + '["a.test"]\nkind = "none"', 10, "would limit nothing"),
        (PLAIN + "parallel = 0", 9, "at least 1"),
        (PLAIN + "parallel = 257", 9, "at most 256"),
        (PLAIN + "parallel = true", 9, "a whole number, not true. For example: parallel = 4"),
        (PLAIN + "retest = 2", 9, "must be text in quotes, or true or false, not the number 2"),
        (PLAIN + 'retest = "False"', 9, "Write retest = false, with no quotes"),
        (PLAIN + 'retest = "pytest --lf"', 9, "Add {tests} for their ids or {files}"),
        (PLAIN + 'retest = "pytest ${tests}"', 9, "Add {tests} for their ids or {files}"),
        (PLAIN + 'retest = "pytest {tests} {paths}"', 9, "Write {files} for"),
        (PLAIN + 'retest = "t \\b{tests}"', 9, "backspace"),
        (PLAIN + "together = true", 9, "It belongs under [planner]"),
        (PLAIN.replace(FIND, FIND + '\ntogether = "true"'), 5, "Remove the quotes"),
        (
            PLAIN.replace(FIND, 'model = "openai:x"\ntogether = true\ninitialize = true'),
            5,
            "but planner.initialize",
        ),
        (
            PLAIN.replace(FIND, FIND + "\ntogether = true") + '[pull_request]\nsplit = "folder"',
            5,
            "but pull_request.split",
        ),
        (PLAIN + '[budget]\nusd = "20"', 10, "not text in quotes. Remove the quotes."),
        (PLAIN + "[budget]\nusd = true", 10, "must be a number, not true"),
        (PLAIN + "[budget]\nusd = -1", 10, "at least 0"),
        (PLAIN + "[budget]\nusd = inf", 10, "finite"),
        (PLAIN + "[budget]\nusd = nan", 10, "finite"),
        (PLAIN + "[budget]\ntokens = 1.5", 10, "a whole number"),
        (PLAIN + "[budget]\ntime = 90", 10, 'time = "90m"'),
        (PLAIN + "[budget]\ntime = 01:30:00", 10, "in quotes"),
        (PLAIN + '[budget]\n\ntask.time = "soon"', 11, "budget.task.time is"),
        *(
            (f'{PLAIN}[budget]\n{key} = "0s"', 10, "not a duration")
            for key in ("time", "human_wait", "command_time", "outage")
        ),
        (PLAIN + '[sandbox]\nkind = "bubblwrap"', 10, 'Did you mean "bubblewrap"?'),
        (PLAIN + '[sandbox]\nenv = ["$HOME"]', 10, 'Write "HOME"'),
        (PLAIN + '[repo]\nallow = [\n"a", # [x\n3]', 12, "Each item of repo.allow"),
        (PLAIN + '[repo]\npath = "."\nurl = "u"', 11, "Keep one"),
        *(
            (f"{PLAIN}[repo]\ncarry = '{path}'", 10, "inside the repository")
            for path in ("/x", "../x", ".", "~/x")
        ),
        *(
            (f"{PLAIN}[repo]\nprotect = ['a',\n'{pattern}']", 11, "not a usable pattern")
            for pattern in ("!", "a\\", "#a", "[z-a]", "../a", "tests\\unit", "*.{js,ts}")
        ),
        (PLAIN + "[repo]\neach = []", 10, "repo.each is empty"),
        (PLAIN + "[repo]\neach = ['a',\n'./a/']", 11, "listed twice"),
        (PLAIN + "[repo]\neach = ['a ']", 10, "ends with a space"),
        (PLAIN + f"[repo]\neach = {[*map(str, range(1001))]}", 10, "more than 1,000"),
        (PLAIN + "[repo]\npath = '.'\neach = ['a']", 11, "both set"),
        (PLAIN + "[repo]\neach = ['a']\neach_from = 'ls'", 11, "both set"),
        (PLAIN + "[repo]\neach = ['cart']\noverride.crat.gate = 'x'", 11, 'Did you mean "cart"?'),
        (PLAIN + "[repo]\noverride.a.gate = 'x'", 10, "only for repo.each"),
        (PLAIN + "[repo]\neach_from = 'ls'\n[pull_request]\nproject = 'a/b'", 12, "has many"),
        (PLAIN + "[repo]\neach_from = 'ls'\n[schedule]\nbranch = 'main'", 12, "has many"),
        (PLAIN.replace(FIND, ""), 3, "where tasks come from"),
        (PLAIN.replace(FIND, FIND + '\nfile = "t.json"'), 5, "find and file"),
        (PLAIN.replace(FIND, "glob = []"), 4, "planner.glob is empty"),
        (PLAIN.replace(FIND, FIND + "\ninitialize = true"), 5, "needs planner.model"),
        (PLAIN.replace(FIND, FIND + '\nfallback = "openai:x"'), 5, "planner.model"),
        (PLAIN.replace(FIND, 'file = "t.json"\ngroup = 2'), 5, "works with find, findings or glob"),
        (PLAIN.replace(COMMAND, COMMAND + '\nmodel = "openai:x"'), 7, "both a command"),
        (PLAIN.replace(COMMAND, 'via = "openai:x"'), 6, "this worker has no command"),
        (PLAIN.replace(COMMAND, COMMAND + '\nvia = "opnai:x"'), 7, 'Did you mean "openai:x"?'),
        (VIA + 'kind = "none"', 7, "worker.via needs a sandbox"),
        (VIA + 'env = ["OPENAI_API_KEY"]', 11, "gives OPENAI_API_KEY to every command"),
        (PLAIN.replace("[worker]", "[[worker]]") + "[[worker]]", 9, "no command and no model"),
        ("worker = []\n" + PLAIN.replace(f"[worker]\n{COMMAND}", ""), 1, "no worker"),
        (PLAIN + 'fallback = "openai:x"', 9, "judge.model, which is not set"),
        (PLAIN + MODEL.replace('"local"', '"locl"'), 9, 'Did you mean "local"?'),
        (PLAIN + MODEL.replace('"local"', '"\uff4c\uff4f\uff43\uff41\uff4c"'), 9, 'mean "local"?'),
        (PLAIN + 'model = "antropic/big"', 9, 'Did you mean "anthropic:big"?'),
        (PLAIN + 'model = "openai: big"', 9, 'Did you mean "openai:big"?'),
        (PLAIN + 'model = "big"', 9, '"anthropic:NAME" or "openai:NAME"'),
        (PLAIN + MODEL + "options.max_tokens = 1", 13, "max_output"),
        (PLAIN + MODEL + 'base_url = "localhost:1"', 13, "not an HTTP address"),
        (PLAIN + MODEL + 'timeout = "1"', 13, "not a duration"),
        (PLAIN + "x = " + "[" * 100_000, 9, "levels deep"),
        (PLAIN + "x." * 100_000 + "x = 1", 9, "levels deep"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_mistake_is_named_with_its_line(refusal, text, line, words):
    message = refusal(text)
    assert f"line {line}:" in message
    assert words in message


def test_lines_are_counted_past_text_that_looks_like_toml(refusal):
    text = PLAIN.replace('"Tidy the café."', '"""\n[judge]\nzzz = "1" \\""" ""\n"""""')
    assert "line 12:" in refusal(text + "'zzz' = 1")


@pytest.mark.parametrize(
    "line",
    [
        'api_key_env = "sk-a1B2c3D4e5F6g7H8i9J0kLmN"',
        'api_key_env = "gsk_a1B2c3D4e5F6g7H8i9J0kLmN"',
        "api_key_env = a1B2c3D4e5F6g7H8i9J0kLmN",
        'api_key = "a1B2c3D4e5F6g7H8i9J0kLmN"',
        '[sandbox]\nenv = ["TOKEN=a1B2c3D4e5F6g7H8i9J0kLmN"]',
    ],
)
def test_a_pasted_secret_is_refused_and_never_repeated(refusal, line):
    assert "a1B2" not in refusal(PLAIN + MODEL + line)


@pytest.mark.parametrize(
    "name",
    [
        *("a b", "a/b", ".a", "a.", "a..b", "a.lock", "a@{b", "a~", "a^", "a:", "a?", "a*", "a["),
        *("a\\b", "a\tb", "größe", "日本語", "v1.2", "a@b", "@", "a.locks", "a]", "x" * 100),
    ],
)
def test_a_name_loads_exactly_when_git_takes_it_as_one_component(load, refusal, name):
    git = subprocess.run(["git", "check-ref-format", f"refs/heads/nightcrew/{name}"], check=False)
    text = PLAIN.replace('"tidy"', f"'{name}'")
    if git.returncode == 0 and "/" not in name:
        assert load(text).name == name
    else:
        assert "git branch" in refusal(text)


@pytest.mark.parametrize("name", ["x" * 101, "語" * 90])
def test_a_name_too_long_for_a_branch_is_refused(refusal, name):
    assert "too long" in refusal(PLAIN.replace("tidy", name))


def test_loading_imports_no_sdk_and_needs_no_key(load, tmp_path):
    load(PLAIN + 'model = "anthropic:big"')
    script = (
        "import sys, pathlib; from nightcrew.project.inputs.mission_file import load;"
        "load(pathlib.Path(sys.argv[1]));"
        "assert not {'anthropic', 'openai', 'genai_prices'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "nightcrew.toml"], env={}, check=True)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.integers(0, 200), st.integers(0, 9), st.binary(max_size=4) | st.text("[]{}=.,'\"\\\n#a1"))
def test_no_damage_gives_a_traceback(load, at, cut, damage):
    data = (PLAIN + MODEL).encode()
    with contextlib.suppress(NightcrewError):
        load(
            data[:at] + (damage.encode() if isinstance(damage, str) else damage) + data[at + cut :]
        )


@pytest.mark.parametrize(
    ("repo", "said"),
    [
        ('setup_env = ["INDEX"]', "repo.setup, which is not set"),
        ('setup = "x"\nsetup_env = ["INDEX=hunter2hunter2"]', "not NAME=value"),
        ('setup = "x"\nsetup_env = ["hunter2hunter2hunter2"]', "looks like a secret"),
        ('setup = "x"\nsetup_env = ["PATH"]', "which every command has"),
        ('setup = "x"\nsetup_env = ["A"]\n[sandbox]\nenv = ["A"]', "gives to every command"),
    ],
)
def test_setup_env_takes_only_the_names_of_set_ups_own_secrets(refusal, repo, said):
    message = refusal(f"{PLAIN}[repo]\n{repo}\n")
    assert said in message
    assert "hunter2" not in message
