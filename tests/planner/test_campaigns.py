"""Two planners that decide for one campaign at the same moment."""

import pytest

from common.bus.connection import connect
from common.bus.shared_journal import SharedJournal
from common.domain.fold.replay import Replay
from common.domain.mission.mission import Budget, JudgeSpec, Mission, PlannerSpec, Rung
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.protocol.events import FORMAT, CallGranted, LogEntry
from common.domain.state.campaign import Shared, Used
from common.domain.state.ledger import Spend
from common.domain.state.state import State
from planner.campaigns import BudgetTaken, Campaign
from planner.rules.sharing import news
from tests.server import user_server


def with_reserved(usd):
    worker, budget = (Rung(command="true"),), Budget(usd=1)
    mission = Mission(
        name="job",
        goal="A goal.",
        planner=PlannerSpec(),
        worker=worker,
        judge=JudgeSpec(gate="true"),
        budget=budget,
    )
    state = State(RunSpec(mission, Source("b" * 40)), 0.0)
    state.ledger.reserved = Spend(usd)
    return state


@pytest.mark.parametrize(("written", "left"), [(6, 0.5), (7, 0.5), (8, 0.1)])
def test_a_scheduler_that_may_have_been_replaced_frees_no_money(written, left):
    shared = Shared()
    shared.apply(Used("c_a-1", Spend(), Spend(0.5), written=7))

    for record in list(news(shared, "c_a-1", with_reserved(0.1), written)):
        shared.apply(record)

    assert shared.apart_from("c_b-1").reserved == Spend(left)


@pytest.mark.parametrize(("rivals", "stands"), [(0.25, True), (0.75, False)])
async def test_a_grant_stands_only_if_it_fits_beside_one_that_came_first(tmp_path, rivals, stands):
    with user_server(tmp_path, "-js", "-sd", ".") as url:
        async with connect(url) as bus:
            campaign, rival, replay = Campaign(bus, "c"), SharedJournal(bus, "c"), Replay()
            replay.state, read = with_reserved(0.5), campaign._read

            async def read_and_be_overtaken(run, state):
                await read(run, state)
                if not rival.shared.used:
                    await rival.append(Used("c_b-1", Spend(), Spend(rivals), 1))

            campaign._read = read_and_be_overtaken
            turn = campaign.take_turn(
                "c_a-1", replay, lambda: LogEntry(FORMAT, 0, (CallGranted("x"),))
            )
            if stands:
                await turn
            else:
                with pytest.raises(BudgetTaken):
                    await turn

            await rival.catch_up()
            assert ("c_a-1" in rival.shared.used) == stands
