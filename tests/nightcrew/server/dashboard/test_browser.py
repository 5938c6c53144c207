"""The pages in a real browser. Most tests have a desktop and a phone open on the same run."""

import re
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from nightcrew.server.dashboard.viewers import GRACE_SECONDS
from tests.loopback import call, steps
from tests.loopback.roles import DONE, about, bash, by_task, entry, renew
from tests.nightcrew.server.dashboard.visit import Site, chromium
from tests.nightcrew.server.schedule.serving import windows
from tests.project import wait_until
from tests.scenarios.campaigns.conftest import Repositories

pytestmark = pytest.mark.slow

SCRIPT = "<script>window.hacked = 1</script><img src=x onerror=window.hacked=1>"
FOLDER = "services/billing/src/main/resources/database/migrations/ledger"
SCREENS = ({"width": 1280, "height": 720}, {"width": 375, "height": 667})


@pytest.fixture(scope="module")
def browser_windows():
    """A new window costs more than most tests."""
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        pages = [browser.new_page(viewport=s, locale="en-GB", timezone_id="UTC") for s in SCREENS]
        complaints = []
        for page in pages:
            page.set_default_timeout(60_000)
            page.on("pageerror", lambda error: complaints.append(error))
            page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
        yield pages, complaints


@pytest.fixture
def pages(project, browser_windows):
    """They leave before the project closes, whose dashboard may be staying up for them."""
    pages, complaints = browser_windows
    complaints.clear()
    yield pages
    for page in pages:
        leave(page)
    assert not complaints


def leave(page):
    page.goto("about:blank")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def stands(pages, stage, *chips):
    for page in pages:
        expect(page.locator(".title .pill")).to_have_text(stage)
        if chips:
            expect(page.locator(".chip")).to_have_text(["all", *chips])
        assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def is_seen_whole(locator):
    """Its last letter is on the screen's width, and nothing clips or covers it."""
    return locator.evaluate(
        """(element) => {
          element.scrollIntoView({ block: "center" });
          const range = document.createRange();
          range.selectNodeContents(element);
          const end = [...range.getClientRects()].at(-1);
          return element.contains(document.elementFromPoint(end.right - 2, end.bottom - 4));
        }"""
    )


@contextmanager
def slow_link(page):
    """No order arrives before the end of the block."""
    held = []
    page.route("**/steer", lambda route: held.append(route), times=1)
    yield
    wait_until(lambda: page.title() and held)[0].continue_()


def test_a_night_is_run_from_the_page_to_its_true_end(project, pages):
    desktop, phone = pages
    names = [f"q{number:02}.sql" for number in range(1, 37)]
    project.commit({f"{FOLDER}/{name}": "-- old\n" for name in names})
    project.mission(
        goal="Say `new`.",
        planner={"glob": f"{FOLDER}/*.sql"},
        worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"},
        approval={"paths": ["q3[1-4].sql"]},
    )
    began, run = time.time(), project.start("run", "--json", "--dashboard")
    site = Site(run)
    for page in pages:
        page.goto(site.url)

    stands(pages, "running", "working 4", "queued 32")
    for page in pages:
        assert is_seen_whole(page.get_by_role("table").get_by_text("q07.sql", exact=True))
        expect(page.locator(".title code.inline")).to_have_text("new")
        shown = page.locator(".title time")
        started = datetime.fromisoformat(shown.get_attribute("datetime"))
        assert began < started.timestamp() < time.time()
        assert re.fullmatch(
            rf"{started:%a},? {started.day} {started:%b}.* {started:%H:%M}", shown.inner_text()
        )

    press(phone, "Pause")
    stands(pages, "pausing", "working 4", "paused 32")
    project.release()
    stands(pages, "paused", "paused 32", "accepted 4")
    (project.shared / "go").unlink()
    press(desktop, "Continue")
    stands(pages, "running", "working 4", "queued 28", "accepted 4")

    # A filter outlives its chip.
    for page in pages:
        press(page, "working 4")
        expect(page.locator("tbody tr")).to_have_count(4)
    project.release()
    stands(pages, "waiting for you", "waiting for you 4", "accepted 32")
    for page in pages:
        expect(page.locator("tbody tr")).to_have_count(25)

    for page, (first, second) in zip(pages, (("t31", "t32"), ("t33", "t34")), strict=True):
        with slow_link(page):
            press(page, f"Approve {first}")
            press(page, f"Refuse {second}")
        expect(page.locator("#said")).to_contain_text(f"Approved {first}. Continue acts on it.")
        expect(page.locator("#said")).to_contain_text(f"Refused {second}. Continue acts on it.")
    stands(pages, "ready to continue")
    press(phone, "Continue")

    # The command exits, and the pages stay.
    assert run.finish(1).paths("failed") == [f"{FOLDER}/q32.sql", f"{FOLDER}/q34.sql"]
    stands(pages, "incomplete", "accepted 34", "failed 2")
    for page in pages:
        expect(page.locator(".tiles")).to_contain_text("34 of 36")
        expect(page.locator(".title .when")).to_contain_text("ended")
        link = page.get_by_role("table").get_by_role("link", name="q24.sql")
        link.scroll_into_view_if_needed()
        # A click may scroll again, if the page was being redrawn.
        page.evaluate("() => addEventListener('click', () => sessionStorage.left = scrollY, true)")
        link.click()
        expect(page.locator(".diff .removed")).to_have_text(["--- old"])
        expect(page.locator(".diff .added")).to_have_text(["+-- new"])
        top = page.evaluate("() => Number(sessionStorage.left)")
        page.go_back()
        assert top > 200
        wait_until(lambda page=page, top=top: page.evaluate("() => scrollY") == top, "Back")

    asked = []
    for page, reply, said in (
        (phone, "dismiss", "Nothing was retried"),
        (desktop, "accept", "Reopened 2"),
    ):
        page.once(
            "dialog", lambda box, reply=reply: [asked.append(box.message), getattr(box, reply)()]
        )
        press(page, "Retry all")
        expect(page.locator("#said")).to_contain_text(said)
    assert ["2 tasks that were not approved: t32, t34" in question for question in asked] == [
        True
    ] * 2

    # With the command gone, the dashboard itself goes on with the run.
    press(desktop, "Continue")
    stands(pages, "waiting for you", "waiting for you 2", "accepted 34")
    for page in pages:
        page.get_by_role("link", name="nightcrew", exact=True).click()
        expect(page.locator(".runs time")).to_have_attribute(
            "datetime", re.compile(f"{started.astimezone(UTC):%FT%T}")
        )
        leave(page)
    wait_until(lambda: not project.processes(), "the dashboard to leave")


def test_questions_are_answered_while_a_browser_keeps_the_run_up(project, provider, pages):
    desktop, phone = pages
    default = "Keep `teal` for the header, " + "and leave every other colour as it is, " * 6 + "do."
    project.commit({"a.txt": "old\n", "b.txt": "old\n", "c.txt": "old\n"})
    asking = call("ask_person", question=f"Is `COLOUR` used? {SCRIPT}", default=default)
    scripts = {
        "a": steps(bash(f"echo '{SCRIPT}' | tee a.txt"), DONE),
        "b": steps(asking),
        "c": lambda seen: renew(seen) if seen.step else bash(f"{project.hold()}; echo new > c.txt"),
    }
    project.mission(
        planner=project.task_file(entry("a", title=SCRIPT), entry("b"), entry("c")),
        worker={"model": project.model(provider, "coder", by_task(scripts))},
        approval={"paths": ["a.txt"]},
    )
    run = project.start("run", "--json", "--dashboard")
    site = Site(run)
    for page in pages:
        page.goto(site.url)
    assert "token" not in desktop.url

    stands(pages, "running", "waiting for you 2", "working 1")
    for page in pages:
        needs = page.get_by_role("region", name="Needs you")
        expect(needs).to_contain_text(f"Is COLOUR used? {SCRIPT}")
        expect(needs).to_contain_text(f"Its default: {default.replace('`', '')}")
        assert is_seen_whole(needs.locator("p", has_text="Its default"))
        page.get_by_label("Answer for b").fill(" \u00a0 ")
        press(page, "Answer b")
        expect(page.locator("#said .bad")).to_contain_text("The answer for b is blank")

    # A run that is going acts on an answer at once, and the agent asks again.
    press(phone, "Use default for b")
    expect(phone.get_by_text("Answered b.", exact=True)).to_be_visible()
    assert default in wait_until(lambda: about(provider.requests, "b")[1:])[0].last
    expect(desktop.get_by_label("Answer for b")).to_have_value("")

    # An update arrives by itself, and spares what is being typed.
    desktop.get_by_label("Answer for b").fill("mauve")
    project.release()
    stands(pages, "waiting for you", "waiting for you 2", "accepted 1")
    run.wait_for("Waiting for Continue")
    desktop.keyboard.press("Enter")
    expect(desktop.locator("#said")).to_contain_text("Answered b. Continue acts on it.")
    desktop.get_by_role("heading", level=1).click()
    desktop.keyboard.press("/")
    desktop.keyboard.type("a.txt")
    expect(desktop.locator("tbody tr")).to_have_count(1)

    phone.get_by_role("link", name="See the change").press("Enter")
    phone.locator(".diff .added", has_text=SCRIPT).wait_for()
    assert phone.get_by_role("heading", level=1).inner_text() == SCRIPT
    phone.get_by_role("button", name="Approve a").press("Enter")
    press(phone, "Continue")
    run.wait_for("Waiting for Continue", times=2)
    assert "mauve" in about(provider.requests, "b")[2].last
    stands([phone], "accepted")
    for page in pages:
        assert page.evaluate("() => window.hacked") is None
        assert page.locator("main script, main img").count() == 0

    phone.context.clear_cookies()
    phone.get_by_label("Token").fill(site.token)
    phone.keyboard.press("Enter")
    phone.get_by_text("Verdict: accept.").wait_for()

    # A hidden tab asks for nothing, and still counts. Only time can show that.
    phone.evaluate("() => Object.defineProperty(document, 'hidden', { value: true })")
    leave(desktop)
    with pytest.raises(subprocess.TimeoutExpired):
        run.process.wait(GRACE_SECONDS + 1.5)
    leave(phone)
    done = run.finish(3)
    assert (done.json["stopped_by"], done.tasks["a"]["verified"]) == ("person", ["person", "gate"])
    wait_until(lambda: not project.processes(), "the dashboard to leave")


def test_a_scheduled_run_is_continued_in_its_own_window(project, pages):
    project.numbered(2)
    project.mission(approval={"paths": ["*"]}, schedule={"once": True})
    site = Site.serve(project, "nightcrew.toml")
    site.process.wait_for("once: stopped")
    text = (project.root / "nightcrew.toml").read_text()
    project.write({"nightcrew.toml": text.replace("s/old/new/", "s/old/edited/")})
    for page in pages:
        page.goto(site.url)
        page.get_by_role("link", name="job-once").click()
        needs = page.get_by_role("region", name="Needs you")
        expect(needs).to_contain_text("has been edited since")
        expect(needs.locator("code.inline")).to_have_text("nightcrew windows job --resume once")
        expect(page.get_by_role("button", name="Continue")).to_have_count(0)
    project.write({"nightcrew.toml": f"# A comment is no edit.\n{text}"})

    for page, task in zip(pages, ("t1", "t2"), strict=True):
        press(page, f"Approve {task}")
        expect(page.locator("#said")).to_have_text(f"Approved {task}. Continue acts on it.")
        expect(page.get_by_role("button", name="Continue")).to_be_visible()
    press(pages[1], "Continue")
    site.process.wait_for("once: succeeded")

    stands(pages, "succeeded", "accepted 2")
    assert [(w["run"], w["outcome"]) for w in windows(project)] == [("job-once", "succeeded")]
    assert project.git("branch", "--list", "nightcrew/*").split() == ["nightcrew/job-once"]

    said = project.cli("rollback", "--run", "job-once", "main").err
    assert "The next `nightcrew windows job --resume once` acts on it." in said
    site.process.kill("run")
    assert "open again" in project.cli("windows", "job", "--resume", "once").err


def test_a_refused_run_says_why_and_its_dashboard_gives_way_to_the_next(project, pages):
    project.numbered(1)
    project.mission(judge={"gate": f"{project.hold()}; echo no database; false"})
    run = project.start("run", "--dashboard")
    site = Site(run)
    for page in pages:
        page.goto(site.url)
    stands(pages, "running")
    project.release()
    run.finish(2)
    for page in pages:
        expect(page.get_by_role("main")).to_contain_text(re.compile("refused.*no database", re.S))

    assert Site(project.start("serve", "--port", site.port)).port == site.port


def test_a_change_is_marked_and_dropped_from_its_page(project, pages):
    desktop, phone = pages
    project.numbered(2)
    project.mission(planner={"findings": "! grep -n old *.txt"})
    project.run()
    site = Site(project.start("serve", "--port", 0))
    desktop.goto(site.url)
    desktop.get_by_role("link", name="job").click()
    expect(desktop.get_by_role("region", name="Findings")).to_contain_text("other2 before0 after")
    desktop.get_by_role("link", name="f01.txt").first.click()
    phone.goto(site.url)
    phone.goto(desktop.url)

    press(phone, "Bad")

    expect(desktop.get_by_role("button", name="Bad")).to_have_attribute("aria-pressed", "true")
    assert "Marked: attempt 1 bad" in project.cli("show", "t1").out
    press(desktop, "Bad")
    expect(phone.get_by_role("button", name="Bad")).to_have_attribute("aria-pressed", "false")

    phone.once("dialog", lambda dialog: dialog.accept())
    press(phone, "Drop from the branch")
    expect(phone.get_by_text("Dropping t1.")).to_be_visible()
    assert project.run(code=1).tasks["t1"]["cause"] == "dropped"
    assert (project.landed(), project.on_branch("f01.txt")) == (["t2"], "old")


def test_a_campaign_waits_on_its_page_and_goes_on_from_a_repository_s(project, pages):
    desktop, phone = pages
    repos, missing = Repositories(project), "../<img src=x onerror=window.hacked=1>"
    project.mission(
        repo={"each": [*repos.add(*"ab"), missing]},
        worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"},
        approval={"paths": ["b.txt"]},
    )
    site = Site(project.start("run", "--dashboard"))
    for page in pages:
        page.goto(site.url)
    stands(pages, "running")
    project.release()
    site.process.wait_for("Waiting for Continue")
    stands(pages, "waiting for you")
    for page in pages:
        expect(page.locator("td .pill")).to_have_text(["succeeded", "stopped (person)", "refused"])
        expect(page.get_by_role("cell", name=missing, exact=True)).to_be_visible()

    phone.goto(site.link())
    expect(phone.locator(".runs li")).to_contain_text(["1 decision for you"])
    desktop.get_by_role("region", name="Needs you").get_by_role("link", name="../b").click()
    expect(desktop.locator("h1")).to_have_text("../b")
    press(desktop, "Approve t1")
    expect(desktop.locator("#said")).to_contain_text("Continue acts on it")
    press(desktop, "Continue")
    site.process.finish(1)
    desktop.get_by_role("link", name="All repositories of job").click()
    expect(desktop.locator("td .pill")).to_have_text(["succeeded", "succeeded", "refused"])
    assert repos["b"].on_branch("b.txt") == "new"
