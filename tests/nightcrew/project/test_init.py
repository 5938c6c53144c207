def test_init_writes_a_mission_that_checks_and_runs_and_overwrites_nothing(project):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
    project.commit({"app.py": "", "tests/__init__.py": "", "tests/test_app.py": test})
    project.cli("init")
    written, before = (project.root / "nightcrew.toml").read_text(), project.fingerprint()

    checked = project.cli("check").out

    assert "Gate: passes on the base" in checked
    assert "app.py" in checked
    assert project.fingerprint() == before
    assert not list(project.home.glob("runs/*"))
    assert set(project.run().states.values()) == {"skipped"}
    assert "exists already" in project.cli("init", code=2).err
    assert (project.root / "nightcrew.toml").read_text() == written
