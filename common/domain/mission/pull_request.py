"""The `[pull_request]` table of a mission."""

from typing import Literal

from common.domain.mission.section import Count, Section, Text

ForgeKind = Literal["github", "gitlab"]

TOKEN_VARIABLES: dict[ForgeKind, str] = {"github": "GITHUB_TOKEN", "gitlab": "GITLAB_TOKEN"}


class PullRequestSpec(Section, frozen=True):
    draft: bool = False
    # These three follow from the remote's URL unless they are set.
    forge: ForgeKind | None = None
    api_url: Text | None = None
    project: Text | None = None
    token_env: Text | None = None
    # The branch to merge into.
    base: Text | None = None
    split: Literal["codeowners", "folder"] | None = None
    # How many levels of folders tell the parts apart.
    depth: Count = 1
    labels: tuple[Text, ...] = ()
    # Users, and on GitHub also teams as `organization/team`.
    reviewers: tuple[Text, ...] = ()
