import pytest

from common.base.errors import NightcrewError
from common.domain.mission.pull_request import PullRequestSpec
from nightcrew.delivery.forge.target import ForgeTarget, target_of
from nightcrew.project.inputs import mission_file

GITHUB = ForgeTarget("github", "https://api.github.com", "a/b", "GITHUB_TOKEN")
GITLAB = ForgeTarget("gitlab", "https://gitlab.com/api/v4", "a/b/c", "GITLAB_TOKEN")


@pytest.mark.parametrize(
    ("url", "target"),
    [
        ("git@github.com:a/b.git", GITHUB),
        ("https://me:p@ss@github.com/a/b/", GITHUB),
        ("ssh://git@altssh.gitlab.com:443/a/b/c.git", GITLAB),
    ],
)
def test_an_empty_table_does_for_the_hosted_forges(url, target):
    assert target_of(PullRequestSpec(), url) == target


def test_any_other_host_gets_a_token_only_once_the_mission_names_its_forge():
    url = "https://github.com.example.invalid:8443/a/b"
    with pytest.raises(NightcrewError, match=r"Set pull_request\.forge"):
        target_of(PullRequestSpec(), url)
    found = target_of(PullRequestSpec(forge="github"), url)
    assert found.api_url == "https://github.com.example.invalid:8443/api/v3"


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"pull_request": {"token_env": "ghp_hunter2"}}, "name of a variable"),
        ({"pull_request": {"api_url": "https://me:hunter2@host.invalid"}}, "no login"),
        ({"pull_request": {"api_url": "http://host.invalid"}}, "https address"),
        ({"pull_request": {"depth": 2}}, "only for split"),
        ({"pull_request": {"split": "folder"}, "commit": {"squash": True}}, "squash does not work"),
        ({"pull_request": {"labels": ["a\nb"]}}, "with a control character"),
        ({"pull_request": {"reviewers": ["ann, bob"]}}, "Write each by itself"),
        ({"pull_request": {}, "repo": {"push": False}}, "needs the branch pushed"),
        ({"pull_request": {}, "sandbox": {"env": ["GITLAB_TOKEN"]}}, "GITLAB_TOKEN"),
    ],
)
def test_a_table_that_cannot_work_or_would_leak_the_token_is_refused(project, keys, fault):
    project.mission(**keys)
    with pytest.raises(NightcrewError, match=fault) as caught:
        mission_file.load(project.root / "nightcrew.toml")
    assert "hunter2" not in str(caught.value)
