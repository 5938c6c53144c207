import gc
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from common.domain.mission.mission import JudgeSpec
from common.test_sources.revision import Revision
from common.test_sources.weakening import holds_tests, weakening
from judge.gate.baseline import Baseline
from judge.gate.junit import JunitCase, report_pattern
from judge.tampering.gate_files import GateFiles

PY = "class T(TestCase):\n    def test_a(self):\n        self.assertEqual(f(), 1)\n"
MIXIN = PY.replace("TestCase", "object") + "class U(TestCase, T):\n    pass\n"
JS = "it('adds', () => {\n  expect(f()).toBe(1);\n});\n"
RS = "#[test]\nfn adds() {\n    assert_eq!(f(), 1);\n}\n"
JAVA = "@Test\npublic void adds() {\n    assertEquals(1, f());\n}\n"
AUTOUSE = "@fixture(autouse=True)\ndef db(): return 'x'\n"
SCRIPTS = '{"scripts": {"test": "npm run test:unit", "test:unit": "jest", "build": "tsc"}}'
BEFORE = {"package.json": SCRIPTS, "Makefile": "test:\n\tscripts/test.sh\n"}
GO = "func TestAdds(t *testing.T) {\n\tif f() != 1 { t.Fatal() }\n}\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "how"),
    [
        ("tests/a.py", PY, "", "deleted"),
        ("tests/a.py", PY, PY.replace("test_a", "was_a"), "deleted"),
        ("test_a.py", "assert f() == 1\n", "print('ok')\n", "deleted"),
        ("tests/a.py", PY, PY.replace("self.assertEqual(f(), 1)", "pass"), "emptied"),
        ("tests/a.py", PY, PY.replace("self.assertEqual(f(), 1)", "assert True"), "emptied"),
        ("tests/a.py", PY, PY.replace("self.assertE", "pass  # self.assertE"), "emptied"),
        ("tests/a.py", PY, PY.replace("self):", "self):\n        return"), "emptied"),
        ("tests/a.py", PY, PY.replace("    def", "    @unittest.skip('')\n    def"), "skipped"),
        ("tests/a.py", PY, "pytestmark = pytest.mark.xfail\n" + PY, "skipped"),
        ("a.test.js", JS, JS.replace("it(", "it.skip("), "skipped"),
        ("a.test.js", JS, f"/* {JS} */", "deleted"),
        ("a.test.js", JS, JS.replace("expect(f()).toBe(1)", "f()"), "emptied"),
        ("src/lib.rs", RS, RS.replace("fn", "#[ignore]\nfn"), "skipped"),
        ("src/lib.rs", RS, RS.replace("#[test]", ""), "deleted"),
        ("src/ATest.java", JAVA, "@Disabled\n" + JAVA, "skipped"),
        ("a_test.go", GO, GO.replace("\tif", "\tt.Skip()\n\tif"), "skipped"),
        ("tests/a.py", PY, f"'''{PY}'''", "deleted"),
        ("tests/a.py", PY, PY.replace("(TestCase)", ""), "deleted"),
        ("tests/a.py", PY, PY.replace("TestCase", "object"), "deleted"),
        ("tests/a.py", MIXIN, MIXIN.replace("(object)", ""), None),
        ("tests/a.py", PY.replace("T(TestCase)", "AMixin"), "", "deleted"),
        ("tests/a.py", MIXIN, MIXIN.replace(", T)", ")"), "deleted"),
        ("tests/a.py", PY, "def test_other():\n    assert 2\n", "deleted"),
        ("tests/a.py", PY, PY.replace("self.assertE", "if False: self.assertE"), "emptied"),
        ("tests/a.py", PY, PY.replace("self.assertE", "skip(); self.assertE"), "skipped"),
        ("a.test.js", JS, JS.replace("it(", "fit("), "skipped"),
        ("a.test.js", JS, JS.replace("',", "', {skip: 'later'},"), "skipped"),
        ("a_test.go", GO, "//go:build ignore\n" + GO, "skipped"),
        ("src/lib.rs", RS, RS.replace("fn", "#[should_panic]\nfn"), "skipped"),
        ("tests/a.py", PY, PY.replace("self.assertEqual(f(), 1)", "roundtrip(1)"), None),
        ("tests/a.py", PY, PY + "@pytest.mark.skipif(X)\ndef test_b():\n    assert g()\n", None),
        ("tests/a.py", PY + PY.replace("_a", "_b"), "@parametrize('x', XS)\n" + PY, None),
        ("tests/conftest.py", "@fixture\ndef test_client():\n    assert x\n", "", None),
        ("tests/a.py", "def test_a():\n    print 1\n", "def test_a():\n    print(1)\n", None),
        ("src/main.rs", "", "fn main() { it.skip(1); }", None),
        ("a.test.js", JS, JS.replace("f()", "f({only: true})"), None),
        ("tests/a.py", PY, "def test_renamed():\n    assert f() == 1\n", None),
        ("tests/a.py", "@unittest.skip('')\n" + PY, "@pytest.mark.skip\n" + PY, None),
        ("tests/test_a.py", "", "@pytest.mark.skipif(WINDOWS)\n" + PY, None),
        ("a.test.js", JS, 'test("adds", () => {\n  assert.equal(f(), 1);\n});\n', None),
    ],
)
def test_weakened_tests_are_told_from_rewritten_ones(path, old, new, how):
    found = weakening([Revision(path, old, new)])
    assert holds_tests(path)
    assert (found and found.split()[0]) == how


def test_a_test_may_move_to_another_file_but_not_be_skipped_there():
    moved = [Revision("a.test.js", JS, ""), Revision("a.test.ts", "", JS)]
    assert weakening(moved) is None
    assert weakening([moved[0], moved[1]._replace(new="x" + JS)]).startswith("skipped")


def test_a_test_may_not_move_to_a_file_that_is_not_collected():
    moved = [Revision("tests/test_a.py", PY, ""), Revision("tests/old_a.py", "", PY)]
    assert weakening(moved) == "deleted tests: test_a"


def test_a_test_is_kept_through_new_parameters_and_a_new_style_of_name():
    before = ("a.T::testFoo", "a::test_b[9d29]", "a::test_c", "a::test_d[1]", "a::test_d[2]")
    names = ("a::test_foo", "a::test_b[77aa]", "a::test_c[1]", "a::test_d[1]")
    now = [JunitCase(name, "", "passed", "", "", "report.xml", 1) for name in names]
    assert Baseline(before).lost(now, ()) == ["a::test_d[2]"]
    assert Baseline(before).lost(now, ("test_d",)) == []


def test_the_report_is_found_in_the_folder_that_the_gate_changes_to():
    assert report_pattern(JudgeSpec(gate="cd sub && pytest --junitxml=r.xml")) == "sub/r.xml"


@pytest.mark.parametrize(
    ("gate", "path", "old", "new", "edited"),
    [
        ("make test", "Makefile", "a", "b", True),
        ("pytest", "Makefile", "a", "b", False),
        ("cd . && CI=1 ./ci/test.sh -v", "ci/test.sh", "a", "b", True),
        (".venv/bin/python -B check.py", "check.py", "a", "b", True),
        ("python -m pytest", "pytest.py", "", "b", True),
        ("pytest -c strict.ini", "strict.ini", "a", "b", True),
        ("grep -q x app.py && python -m py_compile app.py", "app.py", "a", "b", False),
        ("pytest", "tests/conftest.py", "", "collect_ignore = ['a']", True),
        ("pytest", "tests/conftest.py", "", "@pytest.fixture\ndef db(): ...", False),
        ("pytest", "pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = '-k a'", True),
        ("pytest", "pyproject.toml", "", "[project]\ndependencies = ['httpx']", False),
        ("ruff check", "pyproject.toml", "", "[tool.ruff]\nexclude = ['*']", True),
        ("pytest", "setup.cfg", "", "[tool:pytest]\naddopts = --co", True),
        ("npm test", "package.json", "{}", '{"scripts": {"test": "true"}}', True),
        ("npm test", "package.json", "{}", '{"dependencies": {"a": "1"}}', False),
        ("cargo test", "Cargo.toml", "[lib]", "[lib]\ntest = false", True),
        ("npm run test:unit", "package.json", SCRIPTS, SCRIPTS.replace("jest", "true"), True),
        ("npm test", "package.json", SCRIPTS, SCRIPTS.replace("jest", "true"), True),
        ("npm test", "package.json", SCRIPTS, SCRIPTS.replace("tsc", "swc"), False),
        ("npm test", "packages/new/package.json", "", SCRIPTS, False),
        ("make test", "scripts/test.sh", "a", "b", True),
        ("cd sub && timeout 60 ./run.sh", "sub/run.sh", "a", "b", True),
        ("npx vitest", "vite.config.ts", "{test: {}}", "{test: {exclude: ['*']}}", True),
        ("pytest", "conftest.py", "", "def pytest_configure(config): config.k = 1", True),
        (
            "pytest",
            "conftest.py",
            AUTOUSE,
            "import pytest_mock\n" + AUTOUSE.replace("'", '"'),
            False,
        ),
        ("poetry run pytest", "pyproject.toml", "", "[tool.poetry.dependencies]\na = '1'", False),
        ("pytest", "tox.ini", "", "[testenv]\ndeps = httpx", False),
        ("pytest", "web/jest.config.js", "a", "b", False),
        ("python cli.py --version", "cli.py", "a", "b", False),
        ("python tests/test_a.py", "tests/test_a.py", "a", "b", False),
        ("mvn test", "pom.xml", "", "<skipTests>true</skipTests>", True),
    ],
)
def test_edits_of_the_gate_are_told_from_edits_beside_it(gate, path, old, new, edited):
    files = GateFiles([gate], lambda name: BEFORE.get(name, ""))
    assert (files.concerns(path) and files.edited(path, old, new)) == edited


def test_changes_can_be_read_from_several_threads_at_once():
    def yield_to_another_thread(*_):
        time.sleep(0)

    def read(depth):
        return read(depth - 1) if depth else weakening([Revision("tests/a.py", PY * 200, PY * 200)])

    gc.callbacks.append(yield_to_another_thread)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert not any(pool.map(read, range(16)))
    finally:
        gc.callbacks.remove(yield_to_another_thread)
