import pytest

from common.domain.mission.run_spec import NOBODY
from common.git.repository import Repository

USER = "[user]\nname = User\nemail = u@x\n"
AUTHOR = {"GIT_AUTHOR_NAME": "Ann", "GIT_AUTHOR_EMAIL": "a@x"}


@pytest.mark.usefixtures("as_the_user")
@pytest.mark.parametrize(
    ("settings", "variables", "people"),
    [
        (USER, {}, ("User <u@x>", "User <u@x>")),
        (USER, AUTHOR, ("Ann <a@x>", "User <u@x>")),
        (USER + "[committer]\nemail = c@x\n", {}, ("User <u@x>", "User <c@x>")),
        ("[user]\nname = User\n", {"EMAIL": "e@x"}, ("User <e@x>", "User <e@x>")),
        ("[user]\nuseConfigOnly = true\n", AUTHOR, ("Ann <a@x>", "Ann <a@x>")),
        ("[user]\nuseConfigOnly = true\n", {}, (NOBODY, NOBODY)),
    ],
)
def test_the_author_and_the_committer_are_those_of_git(
    project, monkeypatch, settings, variables, people
):
    (project.folder / "user/.gitconfig").write_text(settings)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    assert Repository(project.root).identity() == people
