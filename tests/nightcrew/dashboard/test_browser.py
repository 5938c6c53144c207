import pytest

from tests.loopback import call, steps
from tests.loopback.roles import DONE, bash, by_task, entry, renew
from tests.nightcrew.dashboard.visit import Site, chromium

SCRIPT = "<script>window.hacked = 1</script><img src=x onerror=window.hacked=1>"


@pytest.fixture
def page():
    with chromium() as browser:
        page, complaints = browser.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))
        yield page
        assert not complaints


def test_a_person_follows_and_steers_a_run_in_the_browser(project, provider, page):
    project.commit({"a.txt": "old\n", "b.txt": "old\n", "c.txt": "old\n"})
    asking = call("ask_person", question=f"Which? {SCRIPT}", default="grey")
    scripts = {
        "a": steps(bash(f"echo '{SCRIPT}' | tee a.txt"), DONE),
        "b": steps(asking, bash("echo new > b.txt"), DONE),
        "c": lambda seen: renew(seen) if seen.step else bash(f"{project.hold()}; echo new > c.txt"),
    }
    project.mission(
        planner=project.task_file(entry("a", title=SCRIPT), entry("b"), entry("c")),
        worker={"model": project.model(provider, "coder", by_task(scripts))},
        approval={"paths": ["a.txt"]},
        budget={"human_wait": "1h", "usd": 5},
    )
    run, site = project.start("run", "--json"), Site.serve(project)

    def row(title, state):
        return page.get_by_role("row").filter(has_text=title).filter(has_text=state)

    page.goto(site.url)
    assert "token" not in page.url
    page.get_by_role("link", name="job", exact=True).click()
    row(SCRIPT, "held").wait_for()
    page.get_by_text(f"Which? {SCRIPT}").wait_for()

    # An update arrives by itself, and spares what is being typed.
    page.get_by_label("Answer for b").fill("teal")
    row("Do c", "working").wait_for()
    project.release()
    row("Do c", "accepted").wait_for()
    page.keyboard.press("Enter")
    page.get_by_text("Answered b.").wait_for()
    row("Do b", "accepted").wait_for()
    assert any("teal" in seen.text for seen in provider.requests)

    page.keyboard.press("/")
    page.keyboard.type("a.txt")
    row("Do b", "accepted").wait_for(state="detached")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("() => document.documentElement.scrollWidth") == 375
    assert page.evaluate("() => window.hacked") is None

    page.get_by_role("link", name="See the change").press("Enter")
    page.locator(".diff .added", has_text=SCRIPT).wait_for()
    page.get_by_text("Verdict: accept.").wait_for()
    assert page.get_by_role("heading", level=1).inner_text() == SCRIPT
    page.get_by_role("button", name="Approve a").press("Enter")

    assert run.finish(0).tasks["a"]["verified"] == ["person", "gate"]
    page.locator(".pill", has_text="accepted").wait_for()
    assert page.evaluate("() => window.hacked") is None
    assert page.locator("main script, main img").count() == 0

    page.context.clear_cookies()
    page.get_by_label("Token").fill(site.token)
    page.keyboard.press("Enter")
    page.get_by_text("Verdict: accept.").wait_for()
