"""`nightcrew rejudge`: how other models would have judged a run's changes."""

import asyncio
import math
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from common import models
from common.base.errors import NightcrewError
from common.base.masking import known_secrets
from common.base.text import count, some
from common.domain.mission.mission import (
    DEFAULT_TOKENS,
    Ceilings,
    JudgeSpec,
    ModelSpec,
    SandboxSpec,
)
from common.domain.mission.run_spec import Document, RunSpec
from common.domain.mission.task import Refused
from common.git.cache import Cache
from common.runtime.jobs.process_context import ProcessContext, holder_name
from nightcrew.host import screen
from nightcrew.project.inputs import mission_file, models_file, text_file
from nightcrew.project.project import MAX_DOCUMENT_BYTES, nearest
from nightcrew.runs.housekeeping import require_whole
from nightcrew.runs.lookup import open_run
from nightcrew.runs.rejudging import cases as stored
from nightcrew.runs.rejudging.asking import ask
from nightcrew.runs.rejudging.cases import LabelledChange
from nightcrew.runs.rejudging.funding import funded
from nightcrew.runs.rejudging.offline_review import OfflineReview, ReviewResult, Spent
from nightcrew.runs.rejudging.scorecard import scorecard
from nightcrew.runs.rejudging.scores import Heard, score
from nightcrew.runs.steering import Order, give
from nightcrew.views.text.summary import EXIT_CODES

DEFAULT_USD = 5.0


async def rejudge(
    name: str | None,
    nats: str | None,
    *,
    labels: tuple[str, ...],
    tables: Path | None,
    usd: float | None,
    tokens: int | None,
    limit: int,
    workers: int,
    guides: tuple[Path, ...],
    asking: bool | None,
    as_json: bool,
) -> int:
    judges, defined = list(dict.fromkeys(labels)), _defined(tables)
    async with AsyncExitStack() as stack:
        # All that is needed is fetched first, so that the run's store is free while models think.
        async with open_run(name, nats) as opened:
            state, run = await opened.state(), opened.log.run
            await require_whole(opened.log)
            run_spec = _run_spec(state.run_spec, judges, defined, own=not nats)
            run_spec = _with_guides(run_spec, guides)
            ceilings = _ceilings(run_spec, judges, usd, tokens)
            process = ProcessContext(opened.log.bus, holder_name("rejudge", os.getpid()))
            stack.push_async_callback(process.close)
            bundles = process.runs.of(run).bundles
            bundles.cache.cut_history_at(run_spec.source.shallow)
            cases = await stored.gather(state, bundles, limit)
        if not cases:
            raise NightcrewError(
                f"The run {state.mission.name} has no change that passed its checks, so there is "
                "nothing to rejudge yet."
            )
        review_budget = await stack.enter_async_context(funded(run_spec, judges, ceilings, nats))
        screen.say(f"Putting {count(len(cases), 'change')} before {some(judges)}.")
        review = partial(OfflineReview, process, run, run_spec, review_budget)
        reviews = ((case, {label: review(case, label) for label in judges}) for case in cases)
        heard, stopped = await _hear(reviews, workers)
        if (kept := len(heard) * len(judges) - len(review_budget.ledger.by_job)) > 0:
            screen.say(f"{count(kept, 'review')} came from the cache, at no cost.")
    heard.sort(key=lambda pair: cases.index(pair[0]))
    if asking or (asking is None and not as_json and sys.stdin.isatty() and sys.stderr.isatty()):
        key = opened.folder.key if opened.folder else run
        heard = await _with_new_marks(heard, bundles.cache, key, nats)
    unheard, spent = len(cases) - len(heard), review_budget.ledger.spent.usd
    priced = {label: models.is_priced(run_spec.mission.model(label)) for label in judges}
    scores = score(state.mission.name, priced, heard, unheard, spent, stopped)
    if as_json:
        screen.show_json(msgspec.to_builtins(scores))
    else:
        screen.show(scorecard(scores))
    return EXIT_CODES["stopped" if stopped else "succeeded"]


async def _hear(
    reviews: Iterator[tuple[LabelledChange, dict[str, OfflineReview]]], workers: int
) -> tuple[Heard, str | None]:
    """A case counts once every judge has ruled on it. After trouble, no new one is begun."""
    heard: Heard = []
    trouble: list[Exception] = []

    async def work() -> None:
        while not trouble and (turn := next(reviews, None)):
            case, by_model = turn
            rulings: dict[str, ReviewResult] = {}
            try:
                for label, review in by_model.items():
                    rulings[label] = await review.ruling()
            except (Spent, Refused, NightcrewError) as error:
                trouble.append(error)
            else:
                heard.append((case, rulings))
                if len(heard) % 20 == 0:
                    screen.say(f"{len(heard)} done")

    await asyncio.gather(*(work() for _ in range(workers)))
    if trouble and not heard and not isinstance(trouble[0], Spent):
        raise NightcrewError(str(trouble[0]))
    return heard, str(trouble[0]).rstrip(".") if trouble else None


async def _with_new_marks(heard: Heard, cache: Cache, run: str, nats: str | None) -> Heard:
    marks = {}
    async for marked in ask(heard, cache):
        async with open_run(run, nats) as opened:
            await give(opened, await opened.state(), Order("", (marked,)))
        marks[marked.commit, marked.planted] = marked
    return [(case.under(marks), rulings) for case, rulings in heard]


def _with_guides(run_spec: RunSpec, files: tuple[Path, ...]) -> RunSpec:
    if files:
        others = (document for document in run_spec.documents if document.kind != "guide")
        return replace(run_spec, documents=(*others, *(_guide(file) for file in files)))
    with suppress(NightcrewError):
        file = nearest(Path("nightcrew.toml"))
        mission = mission_file.load(file, fleet=True)
        named = [Path(os.path.relpath(file.parent / name)) for name in mission.guides]
        had = [document.text for document in run_spec.documents if document.kind == "guide"]
        if (
            mission.name == run_spec.mission.name
            and named
            and [_guide(f).text for f in named] != had
        ):
            options = shlex.join(word for path in named for word in ("--guide", str(path)))
            screen.say(
                "The mission's guides are not the ones that the run had, and the reviews use the "
                f"run's. To try the new ones, add {options}"
            )
    return run_spec


def _guide(file: Path) -> Document:
    text = text_file.read(file, "guide", MAX_DOCUMENT_BYTES)
    return Document("guide", str(file), known_secrets().mask(text))


def _defined(tables: Path | None) -> dict[str, ModelSpec]:
    if tables:
        return models_file.load(tables).models
    file = nearest(Path("nightcrew.toml"))
    return mission_file.load(file, fleet=True).models if file.exists() else {}


def _run_spec(
    run_spec: RunSpec, judges: list[str], defined: dict[str, ModelSpec], *, own: bool
) -> RunSpec:
    """A run on a shared bus may be anybody's, and must not choose this host's keys or files."""
    mission = run_spec.mission
    mission = replace(mission, models=(mission.models if own else {}) | defined)
    for label in judges:
        try:
            models.read_key(mission.model(label))
        except KeyError:
            known = f" The names here are: {some(list(mission.models), 20)}." * bool(mission.models)
            raise NightcrewError(
                f"There is no model {label}. Write anthropic:NAME or openai:NAME, or define "
                f"[models.{label}] in nightcrew.toml or in the file of --models.{known}"
            ) from None
    # With a model in the mission, commands get a real sandbox or do not run.
    mission = replace(mission, judge=JudgeSpec(mission.judge.gate, judges[0]))
    if own:
        return replace(run_spec, mission=mission)
    mission = replace(mission, sandbox=SandboxSpec(), repo=replace(mission.repo, setup=None))
    return replace(
        run_spec, mission=mission, source=replace(run_spec.source, checkout=None, carry=())
    )


def _ceilings(
    run_spec: RunSpec, judges: list[str], usd: float | None, tokens: int | None
) -> Ceilings:
    if usd is not None and not math.isfinite(usd):
        raise NightcrewError(f"--usd is {usd}. Give a number of dollars.")
    unpriced = [label for label in judges if not models.is_priced(run_spec.mission.model(label))]
    if unpriced and usd is not None:
        raise NightcrewError(
            f"--usd cannot be enforced, because {unpriced[0]} has no known price. "
            "Give its table a price, or use --tokens."
        )
    if usd is None and tokens is None:
        return Ceilings(tokens=DEFAULT_TOKENS) if unpriced else Ceilings(usd=DEFAULT_USD)
    return Ceilings(usd=usd, tokens=tokens)
