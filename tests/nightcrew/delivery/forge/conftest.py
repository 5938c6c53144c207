import pytest

from nightcrew.delivery.forge import pace, publishing
from nightcrew.delivery.forge.body import Proposal
from nightcrew.views.report.costs import Costs
from nightcrew.views.report.facts import Report
from tests.loopback.forge import TOKEN, Forge


@pytest.fixture
def proposal():
    costs = Costs(**dict.fromkeys(Costs.__struct_fields__, 0))
    facts = ("job", "A goal.", "succeeded", None, "work", "b" * 40, "c" * 40, 1.0)
    report = Report(*facts, {}, [], [], [], [], "true", 1, [], {}, costs, [], 0.0, 1.0, [])
    return Proposal("work", "c" * 40, "digest", report)


@pytest.fixture
def forge(project, request, monkeypatch):
    project.numbered(1)
    project.git("switch", "--quiet", "--create", "work")
    project.commit()
    monkeypatch.setenv("DUMMY_TOKEN", TOKEN)
    monkeypatch.setattr(publishing, "FIRST_PAUSE", 0)
    monkeypatch.setattr(pace, "WRITE_GAP", 0)
    with Forge(project, getattr(request, "param", "github")) as forge:
        yield forge
