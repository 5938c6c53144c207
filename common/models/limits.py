"""How many tokens a model takes in and gives out."""

import re
from dataclasses import dataclass

from common.domain.mission.mission import ModelSpec, Role
from common.models.prices import find_tariff
from common.models.settings import is_hosted, thinking_budget

DEFAULT_WINDOW = 32_768
LEAST_CAP = 8_192
# A plan is one long reply, and a verdict a short one. Reasoning counts towards both.
_CAPS: dict[Role, int] = {"planner": 64_000, "worker": 32_000, "judge": 16_000, "shadow": 16_000}
_UNKNOWN_MOST = 64_000
# What the smallest cap leaves for the answer, beside a stated budget for thinking.
_ANSWER = 4_096

# The longest reply of each family, which genai-prices does not list. The first match counts.
# A figure that is too high costs one refused request, from which the right one is learned.
_LONGEST_REPLIES = {
    r"claude-3[-.]5": 8_192,
    r"claude-(2|3-[a-z])|gpt-3|gpt-4(-|$)": 4_096,
    r"claude-opus-4([-.][01]|-2025|$)": 32_000,
    r"claude-(3[-.]7|[a-z]+-4([-.][05]|-2025|$))": 64_000,
    r"gpt-4o|gpt-.*chat": 16_384,
    r"gpt-4\.1": 32_768,
    r"claude-|gpt-[5-9]": 128_000,
    r"(^|/)o[134]\b|gemini-(2\.5|[3-9])|deepseek-(v[4-9]|reasoner)": 64_000,
}
# The smallest window in each family, for a model that is newer than the price data.
_WINDOWS = {r"claude-": 200_000, r"gemini-[2-9]": 1_000_000}
_OPENAI_WINDOW = 128_000


@dataclass(frozen=True)
class Limits:
    window: int
    # Neither the mission nor the price data gives the window.
    assumed: bool
    # The range of the output cap. Both are `max_output` if the mission sets that.
    least_cap: int
    most_cap: int
    known_family: bool

    @property
    def room(self) -> int:
        """The tokens that a prompt may have."""
        return max(self.window - self.least_cap, self.window // 4)

    def first_cap(self, role: Role) -> int:
        """The cap of a role's calls until one is cut off."""
        fitted = min(_CAPS[role], self.window // 4, self.most_cap) if self.known_family else 0
        return max(fitted, self.least_cap)


def find_limits(spec: ModelSpec, listed_window: int | None) -> Limits:
    stated, longest = spec.context or listed_window, _by_family(spec, _LONGEST_REPLIES)
    window = stated or _assumed_window(spec)
    most = min(longest or _UNKNOWN_MOST, window // 2 or 1)
    thinking = thinking_budget(spec)
    least = min(max(min(LEAST_CAP, window // 4 or 1), thinking and thinking + _ANSWER), most)
    return Limits(
        window, not stated, spec.max_output or least, spec.max_output or most, bool(longest)
    )


def doubt_about_window(spec: ModelSpec) -> str | None:
    """What to tell the user, if the window is a guess or the cap leaves little of it."""
    limits = find_limits(spec, None if spec.context else find_tariff(spec).window)
    if limits.assumed:
        return (
            f"Warning: the context window of model {spec.name} is not known, and is taken to be "
            f"{limits.window:,} tokens. Set context in its [models] table."
        )
    if limits.least_cap > limits.window // 2:
        return (
            f"Warning: the max_output of model {spec.name} ({limits.least_cap:,}) leaves little of "
            f"its context window ({limits.window:,}) for a prompt. Lower it, or take it out."
        )
    return None


def _assumed_window(spec: ModelSpec) -> int:
    at_openai = spec.provider == "openai" and is_hosted(spec)
    window = _by_family(spec, _WINDOWS) or (_OPENAI_WINDOW if at_openai else DEFAULT_WINDOW)
    # Whoever sets a large cap knows that the model has room for it, and for a prompt.
    return max(window, DEFAULT_WINDOW - LEAST_CAP + (spec.max_output or 0))


def _by_family(spec: ModelSpec, table: dict[str, int]) -> int | None:
    name = spec.name.lower()
    return next((tokens for family, tokens in table.items() if re.search(family, name)), None)
