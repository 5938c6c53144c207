"""The part of GitHub's REST API and of GitLab's that concerns pull requests. Neither can merge."""

import re
from dataclasses import dataclass, field

OWNER, PROJECT = "acme", "acme/shop"
# The token is the first's. The last has no access to the project.
USERS, TEAMS = ("robot", "ann", "bob", "cy", "stranger"), ("api", "web")


class Refusal(Exception):
    """A status and a body."""


@dataclass
class Pull:
    number: int
    branch: str
    base: str
    title: str
    body: str
    head: str
    state: str = "open"  # or "closed", or "merged"
    draft: bool = False
    fork: bool = False
    labels: list = field(default_factory=list)
    # Those whose review is asked for. A team is `acme/name`.
    reviewers: list = field(default_factory=list)
    # Each label and each request for a review that was ever added, as ("label", name) and so on.
    history: list = field(default_factory=list)
    # None until the forge has tried the merge.
    conflicts: bool | None = None
    # GitHub's, on the head: each check run's conclusion or else its status, and each status.
    checks: list = field(default_factory=list)
    statuses: list = field(default_factory=list)
    # The status of GitLab's.
    pipeline: str | None = None

    def add(self, kind, names):
        present = self.labels if kind == "label" else self.reviewers
        for name in names:
            if name not in present:
                present.append(name)
                self.history.append((kind, name))


class _Dialect:
    def __init__(self, forge):
        self.forge = forge

    def answer(self, request, token):
        self.authenticate(request.headers, token)
        found = re.fullmatch(rf"{self.project}(/{self.noun}(?:/(\d+))?)?", request.path)
        pulls = self.forge.pulls
        if found and not found[1] and request.method == "GET":
            return 200, self.about, {}
        if found and found[1] and not found[2] and request.method == "GET":
            listed = [self.show(pull) for pull in pulls[::-1] if self.wanted(pull, request.query)]
            return self.forge.page(request, listed, self.page_size)
        if found and found[1] and not found[2] and request.method == "POST":
            return 201, self.show(self.create(request.body)), {}
        if found and found[2] and int(found[2]) <= len(pulls) and request.method == self.update:
            pull = pulls[int(found[2]) - 1]
            assert request.body.keys() <= self.editable, "nothing else may be changed"
            self.validate(request.body)
            self.edit(pull, request.body)
            pull.title = request.body.get("title", pull.title)
            pull.body = request.body.get(self.body, pull.body)
            return 200, self.show(pull), {}
        if found and found[2] and request.method == "GET":
            pull = self.numbered(found[2])
            return 200, self.show(pull) | self.details(pull), {}
        if answer := self.answer_other(request):
            return answer
        raise Refusal(404, {"message": "Not Found"})

    def numbered(self, number):
        if not 0 < int(number) <= len(self.forge.pulls):
            raise Refusal(404, {"message": "Not Found"})
        return self.forge.pulls[int(number) - 1]

    def edit(self, pull, fields):
        """What an update changes besides the title and the body."""

    def duplicate(self, branch, base):
        rivals = (p for p in self.forge.pulls if p.state == "open" and not p.fork)
        same = (p for p in rivals if (p.branch, p.base) == (branch, base))
        return self.forge.sees_duplicates and next(same, None)


class GitHub(_Dialect):
    root, noun, update, body, page_size = "/api/v3", "pulls", "PATCH", "body", 30
    project = f"{root}/repos/{PROJECT}"
    editable = frozenset({"title", "body"})
    # The secondary rate limits: points, in so many seconds, for a read and for a write.
    limits = ((80, 60, 0, 1), (500, 3600, 0, 1), (900, 60, 1, 5))

    @property
    def about(self):
        return {"id": 1, "full_name": PROJECT, "default_branch": "main"}

    def authenticate(self, headers, token):
        if not headers["User-Agent"]:
            raise Refusal(403, {"message": "Please make sure your request has a User-Agent header"})
        if headers["Authorization"] not in (f"Bearer {token}", f"token {token}"):
            raise Refusal(401, {"message": "Bad credentials"})
        if headers["X-GitHub-Api-Version"] not in (None, "2022-11-28"):
            raise Refusal(400, {"message": "Bad Request"})

    def rate_limit(self, kind, seconds, until):
        if kind == "primary":
            headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": until}
            return 403, {"message": "API rate limit exceeded"}, headers
        message = "You have exceeded a secondary rate limit."
        return 403, {"message": message}, {"Retry-After": seconds, "X-RateLimit-Remaining": 4000}

    def wanted(self, pull, query):
        state = "open" if pull.state == "open" else "closed"
        # A head with no owner filters nothing.
        from_head = ":" not in query.get("head", "") or query["head"] == self.label(pull)
        return from_head and query.get("state", "open") in (state, "all")

    def label(self, pull):
        return f"{'stranger' if pull.fork else OWNER}:{pull.branch}"

    def show(self, pull):
        return {
            "number": pull.number,
            "html_url": f"{self.forge.url}/{PROJECT}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2026-01-01T00:00:00Z" if pull.state == "merged" else None,
            "title": pull.title,
            "body": pull.body or None,
            "draft": pull.draft,
            "head": {"ref": pull.branch, "sha": pull.head, "label": self.label(pull)},
            "base": {"ref": pull.base},
            "labels": [{"name": name} for name in pull.labels],
            "requested_reviewers": [{"login": n} for n in pull.reviewers if "/" not in n],
            "requested_teams": [{"slug": n.split("/")[1]} for n in pull.reviewers if "/" in n],
        }

    def details(self, pull):
        """What a list leaves out."""
        known = pull.state == "open" and pull.conflicts is not None
        return {"mergeable": not pull.conflicts if known else None}

    def answer_other(self, request):
        match request.method, *request.path.removeprefix(f"{self.project}/").split("/"):
            case "GET", "issues", number, "events":
                events = [self.event(*entry) for entry in self.numbered(number).history]
                return self.forge.page(request, [{"event": "subscribed"}, *events], 30)
            case "POST", "issues", number, "labels":
                pull, names = self.numbered(number), request.body["labels"]
                if not names or any(len(name) > 50 for name in names):
                    self.refuse(resource="Label", field="name", code="invalid")
                pull.add("label", names)
                return 200, self.show(pull)["labels"], {}
            case "POST", "pulls", number, "requested_reviewers":
                return 201, self.request_reviews(self.numbered(number), **request.body), {}
            case "GET", "commits", commit, "check-runs" | "status" as part:
                if not self.forge.shows_checks:
                    raise Refusal(403, {"message": "Resource not accessible by integration"})
                if not (pull := next((p for p in self.forge.pulls if p.head == commit), None)):
                    raise Refusal(422, {"message": f"No commit found for SHA: {commit}"})
                return self.combined(pull) if part == "status" else self.check_runs(request, pull)

    def event(self, kind, name):
        if kind == "label":
            return {"event": "labeled", "label": {"name": name, "color": "ededed"}}
        if "/" in name:
            return {"event": "review_requested", "requested_team": {"slug": name.split("/")[1]}}
        return {"event": "review_requested", "requested_reviewer": {"login": name}}

    def request_reviews(self, pull, reviewers=(), team_reviewers=()):
        """A login that nobody has is passed over. Any other fault refuses all."""
        users = [name.lower() for name in reviewers if name.lower() in USERS]
        if USERS[0] in users:
            raise Refusal(422, {"message": "Review cannot be requested from pull request author."})
        if USERS[-1] in users or not set(team_reviewers) <= set(TEAMS):
            raise Refusal(422, {"message": "Reviews may only be requested from collaborators."})
        pull.add("reviewer", [*users, *(f"{OWNER}/{team}" for team in team_reviewers)])
        return self.show(pull)

    def check_runs(self, request, pull):
        going = ("queued", "in_progress", "waiting", "requested", "pending")
        runs = [
            {"status": word, "conclusion": None}
            if word in going
            else {"status": "completed", "conclusion": word}
            for word in pull.checks
        ]
        status, page, headers = self.forge.page(request, runs, 30)
        return status, {"total_count": len(runs), "check_runs": page}, headers

    def combined(self, pull):
        states = set(pull.statuses)
        state = "success" if states == {"success"} else "pending"
        state = "failure" if states & {"error", "failure"} else state
        statuses = [{"state": word} for word in pull.statuses]
        return 200, {"state": state, "total_count": len(statuses), "statuses": statuses}, {}

    def validate(self, fields):
        for name, limit in (("title", 256), ("body", 65_536)):
            if len(fields.get(name, "")) > limit:
                self.refuse(message=f"{name} is too long (maximum is {limit} characters)")

    def create(self, fields):
        for name in ("title", "head", "base"):
            if not fields.get(name):
                self.refuse(field=name, code="missing_field")
        branch, base = fields["head"].removeprefix(f"{OWNER}:"), fields["base"]
        for name, ref in (("head", branch), ("base", base)):
            if not self.forge.head(ref):
                self.refuse(field=name, code="invalid")
        self.validate(fields)
        if self.duplicate(branch, base):
            self.refuse(message=f"A pull request already exists for {OWNER}:{branch}.")
        if not self.forge.git("rev-list", f"{base}..{branch}"):
            self.refuse(message=f"No commits between {base} and {branch}")
        draft = fields.get("draft", False)
        return self.forge.add(branch, base, fields["title"], fields.get("body", ""), draft=draft)

    def refuse(self, **error):
        errors = [{"resource": "PullRequest", "code": "custom"} | error]
        raise Refusal(422, {"message": "Validation Failed", "errors": errors})


class GitLab(_Dialect):
    root, noun, update, body, page_size = "/api/v4", "merge_requests", "PUT", "description", 20
    project = f"{root}/projects/(?:1|{PROJECT.replace('/', '%2F')})"
    editable = frozenset({"title", "description", "add_labels", "reviewer_ids"})
    limits = ((2000, 60, 1, 1),)

    @property
    def about(self):
        return {"id": 1, "path_with_namespace": PROJECT, "default_branch": "main"}

    def authenticate(self, headers, token):
        if headers["PRIVATE-TOKEN"] != token and headers["Authorization"] != f"Bearer {token}":
            raise Refusal(401, {"message": "401 Unauthorized"})

    def rate_limit(self, kind, seconds, until):
        headers = {"RateLimit-Remaining": 0, "RateLimit-Reset": until} if kind == "primary" else {}
        return 429, {"message": "Retry later"}, headers | {"Retry-After": seconds}

    def wanted(self, pull, query):
        in_state = query.get("state", "all") in ("all", self.show(pull)["state"])
        return in_state and query.get("source_branch", pull.branch) == pull.branch

    def show(self, pull):
        return {
            "id": 1000 + pull.number,
            "iid": pull.number,
            "web_url": f"{self.forge.url}/{PROJECT}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": pull.body or None,
            "draft": pull.draft,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": 2 if pull.fork else 1,
            "target_project_id": 1,
            "sha": pull.head,
            "labels": pull.labels,
            "reviewers": [self.user(name) for name in pull.reviewers],
        }

    def details(self, pull):
        status, detailed = {
            None: ("checking", "checking"),
            True: ("cannot_be_merged", "conflict"),
            False: ("can_be_merged", "mergeable"),
        }[pull.conflicts]
        return {
            "merge_status": status,
            "detailed_merge_status": "draft_status" if pull.draft else detailed,
            "has_conflicts": bool(pull.conflicts),
            "head_pipeline": pull.pipeline and {"sha": pull.head, "status": pull.pipeline},
        }

    def user(self, name):
        return {"id": USERS.index(name) + 1, "username": name}

    def answer_other(self, request):
        if (request.method, request.path) == ("GET", f"{self.root}/users"):
            wanted = request.query["username"].lower()
            return 200, [self.user(name) for name in USERS if name == wanted], {}
        return None

    def edit(self, pull, fields):
        """What is not allowed is dropped without a word."""
        if "add_labels" in fields:
            names = [name.strip() for name in fields["add_labels"].split(",")]
            pull.add("label", [name for name in names if len(name) <= 255])
        if "reviewer_ids" in fields:
            names = [USERS[number - 1] for number in fields["reviewer_ids"]]
            names = [name for name in names if name != USERS[-1]][: self.forge.most_reviewers]
            pull.reviewers[:] = [name for name in pull.reviewers if name in names]
            pull.add("reviewer", names)

    def validate(self, fields):
        for name, limit in (("title", 255), ("description", 1_048_576)):
            if len(fields.get(name, "")) > limit:
                fault = f"is too long (maximum is {limit} characters)"
                raise Refusal(400, {"message": {name: [fault]}})

    def create(self, fields):
        for name in ("title", "source_branch", "target_branch"):
            if not fields.get(name):
                raise Refusal(400, {"error": f"{name} is missing"})
        branch, base, title = fields["source_branch"], fields["target_branch"], fields["title"]
        absent = [n for n in ("source_branch", "target_branch") if not self.forge.head(fields[n])]
        if self.forge.lag:
            self.forge.lag -= 1
            absent.insert(0, "source_branch")
        if absent:
            raise Refusal(400, {"message": {name: ["does not exist"] for name in absent}})
        self.validate(fields)
        if other := self.duplicate(branch, base):
            fault = "Another open merge request already exists for this source branch"
            raise Refusal(409, {"message": [f"{fault}: !{other.number}"]})
        draft = title.startswith("Draft:")
        return self.forge.add(branch, base, title, fields.get("description", ""), draft=draft)
