"""What a run has spent, and what it has promised to calls that are still out."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from common.base.record import Record
from common.domain.mission.mission import Role
from common.domain.protocol.events import Call, CallSettled

AMOUNTS = ("usd", "tokens", "model_calls", "tool_calls")


class Spend(Record, frozen=True):
    """An amount of each thing that a budget counts. The fields are named as the budget's keys."""

    usd: float = 0.0
    tokens: float = 0
    model_calls: float = 0
    tool_calls: float = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            self.usd + other.usd,
            self.tokens + other.tokens,
            self.model_calls + other.model_calls,
            self.tool_calls + other.tool_calls,
        )

    def __mul__(self, factor: float) -> "Spend":
        return Spend(
            self.usd * factor,
            self.tokens * factor,
            self.model_calls * factor,
            self.tool_calls * factor,
        )


def worst_case(call: Call) -> Spend:
    """Of a call that is waiting, with the smallest cap; of one that is out, with its own."""
    return Spend(call.usd, call.tokens, model_calls=1)


def with_extra(call: Call, extra: int) -> Call:
    usd = call.usd + extra * call.usd_per_extra
    return replace(call, tokens=call.tokens + extra, usd=usd, extra=extra)


def most_extra(call: Call, fits: Callable[[int], bool]) -> int:
    """The most extra output tokens that fit, of those that the call asks for."""
    if not call.extra or fits(call.extra):
        return call.extra
    return bisect_left(range(1, call.extra), True, key=lambda extra: not fits(extra))


@dataclass(slots=True)
class ModelTally:
    """One role's use of one model: the calls that were answered, and those that were lost."""

    calls: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    usd: float = 0.0
    lost_calls: int = 0
    lost_usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output


@dataclass(slots=True)
class Outage:
    """Calls that failed in a row."""

    since: float
    failures: int = 0
    reason: str = ""
    # A rate limit or an overload shows that the provider is there, and is rightly named.
    reachable: bool = False


class Ledger:
    def __init__(self) -> None:
        self.spent = Spend()
        self.reserved = Spend()
        self.by_job: defaultdict[str, Spend] = defaultdict(Spend)
        self.tallies: defaultdict[tuple[Role, str], ModelTally] = defaultdict(ModelTally)
        self.waiting: dict[str, Call] = {}
        self.out: dict[str, Call] = {}
        self.out_by_model: Counter[str] = Counter()
        # How many calls a model that has pushed back may have out at once.
        self.throttle: dict[str, int] = {}
        self.outages: dict[Role, Outage] = {}
        self._lost: dict[str, Call] = {}

    def grant(self, call_id: str, extra: int = 0) -> None:
        call = self.out[call_id] = with_extra(self.waiting.pop(call_id), extra)
        self.out_by_model[call.model] += 1
        self.reserved += worst_case(call)

    def charge(self, job: str, spend: Spend) -> None:
        self.spent += spend
        self.by_job[job] += spend

    def give_up(self, call_id: str) -> None:
        """Nobody is left to report on this call. If it may have gone out, assume the worst."""
        self.waiting.pop(call_id, None)
        if call := self._take_back(call_id):
            self._lost[call_id] = call
            self.count_as_lost(call)

    def settle(self, settled: CallSettled, at: float) -> Call | None:
        """Replace a reservation, or the worst case assumed for a lost call, with the truth."""
        if call := self._lost.pop(settled.call, None):
            self.count_as_lost(call, -1)
        elif call := self._take_back(settled.call):
            self._note_health(call, settled, at)
        else:
            return None
        if settled.ending == "lost":
            most = settled.usage
            self.count_as_lost(replace(call, tokens=most.total, usd=settled.usd) if most else call)
        elif usage := settled.usage:
            self.charge(call.job, Spend(settled.usd, usage.total, model_calls=1))
            tally = self.tallies[call.role, call.model]
            tally.calls += 1
            tally.usd += settled.usd
            tally.input += usage.input
            tally.output += usage.output
            tally.cache_read += usage.cache_read
            tally.cache_write += usage.cache_write
        return call

    def _take_back(self, call_id: str) -> Call | None:
        if call := self.out.pop(call_id, None):
            self.out_by_model[call.model] -= 1
            # Starting again from zero keeps rounding errors from adding up.
            self.reserved = self.reserved + worst_case(call) * -1 if self.out else Spend()
        return call

    def count_as_lost(self, call: Call, sign: int = 1) -> None:
        self.charge(call.job, worst_case(call) * sign)
        tally = self.tallies[call.role, call.model]
        tally.lost_calls += sign
        tally.lost_usd += call.usd * sign

    def _note_health(self, call: Call, settled: CallSettled, at: float) -> None:
        """Halve a model's concurrency when it pushes back, and add one for every answer."""
        if settled.ending == "answered":
            self.outages.pop(call.role, None)
            if call.model in self.throttle:
                self.throttle[call.model] += 1
        elif settled.ending != "refused":
            self.throttle[call.model] = max(1, (self.out_by_model[call.model] + 1) // 2)
            outage = self.outages.setdefault(call.role, Outage(at))
            outage.failures += 1
            outage.reason = settled.reason
            outage.reachable |= settled.ending == "rate_limit" or settled.overloaded
