import pytest

from judge.gate_files import GateFiles
from judge.weakening import Revision, holds_tests, weakening

PY = "class T(TestCase):\n    def test_a(self):\n        self.assertEqual(f(), 1)\n"
JS = "it('adds', () => {\n  expect(f()).toBe(1);\n});\n"
RS = "#[test]\nfn adds() {\n    assert_eq!(f(), 1);\n}\n"
JAVA = "@Test\npublic void adds() {\n    assertEquals(1, f());\n}\n"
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
        ("tests/a.py", PY, "def test_renamed():\n    assert f() == 1\n", None),
        ("tests/a.py", "@unittest.skip('')\n" + PY, "@pytest.mark.skip\n" + PY, None),
        ("tests/a.py", "", "@pytest.mark.skipif(WINDOWS)\n" + PY, None),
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
        ("mvn test", "pom.xml", "", "<skipTests>true</skipTests>", True),
    ],
)
def test_edits_of_the_gate_are_told_from_edits_beside_it(gate, path, old, new, edited):
    files = GateFiles([gate])
    assert (files.concerns(path) and files.edited(path, old, new)) == edited
