from random import Random


def test_a_host_fetches_only_what_is_new_since_the_last_base(project):
    project.commit({"large.bin": Random(0).randbytes(2_000_000), "a.txt": "old\n"})
    for name in ("first", "second", "third"):
        project.commit({"note": name} if name != "second" else None)
        project.mission(name=name, judge={"gate": "git log >/dev/null && test -s large.bin"})
        project.run()
        assert project.on_branch("a.txt") == "new"

    packs = {path.stat().st_ino: path.stat().st_size for path in project.home.rglob("*.pack")}
    assert 2_000_000 < sum(packs.values()) < 2_100_000
