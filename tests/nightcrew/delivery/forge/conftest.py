import pytest

from nightcrew.delivery.forge.body import Proposal
from nightcrew.views.report.costs import Costs
from nightcrew.views.report.facts import Report


@pytest.fixture
def proposal():
    costs = Costs(**dict.fromkeys(Costs.__struct_fields__, 0))
    facts = ("job", "A goal.", "succeeded", None, "work", "b" * 40, "c" * 40, 1.0)
    report = Report(*facts, {}, [], [], [], [], "true", 1, [], {}, costs, [], 0.0, 1.0)
    return Proposal("work", "c" * 40, "digest", report)
