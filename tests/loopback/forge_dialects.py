"""The part of GitHub's REST API and of GitLab's that concerns pull requests. Neither can merge."""

import re
from dataclasses import dataclass

OWNER, PROJECT = "acme", "acme/shop"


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
            assert request.body.keys() <= {"title", self.body}, "nothing else may be changed"
            self.validate(request.body)
            pull.title = request.body.get("title", pull.title)
            pull.body = request.body.get(self.body, pull.body)
            return 200, self.show(pull), {}
        raise Refusal(404, {"message": "Not Found"})

    def duplicate(self, branch, base):
        rivals = (p for p in self.forge.pulls if p.state == "open" and not p.fork)
        same = (p for p in rivals if (p.branch, p.base) == (branch, base))
        return self.forge.sees_duplicates and next(same, None)


class GitHub(_Dialect):
    root, noun, update, body, page_size = "/api/v3", "pulls", "PATCH", "body", 30
    project = f"{root}/repos/{PROJECT}"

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
        }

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
        }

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
