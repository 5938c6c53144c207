// Talks to the server: asks again and again for what a page shows, and sends orders.

const POLL_MS = 1000;
const SOON_MS = 250;
const SAID_MS = 8000;

export const runKey = location.pathname.split("/")[2];
const followers = new Set();
const problems = new Map();
let eagerUntil = 0;

function report(follower, problem) {
  problems.set(follower, problem);
  const first = [...problems.values()].find(Boolean) ?? "";
  const [notice, link] = ["notice", "link"].map((id) => document.getElementById(id));
  if (notice.textContent !== first) notice.textContent = first;
  notice.hidden = !first;
  link.className = first ? "" : "live";
  if (link.textContent !== link.className) link.textContent = link.className;
}

/** Calls `show` whenever the answer at `address()` changes. Returns a function that asks now. */
export function follow(address, show) {
  let tag, timer, round = 0;
  async function ask() {
    clearTimeout(timer);
    const mine = ++round;
    let problem;
    try {
      const response = await fetch(address(), { headers: tag ? { "If-None-Match": tag } : {} });
      const body = response.status === 304 ? {} : await response.json();
      if (mine !== round) return;
      if (response.status === 401) return void dispatchEvent(new Event("signed-out"));
      problem = body.error ?? body.trouble;
      if (response.status === 200) {
        // A page in trouble is asked for in full, so that the notice stays up as long as it holds.
        tag = problem ? null : response.headers.get("ETag");
        queueMicrotask(() => show(body));
      }
    } catch {
      if (mine !== round) return;
      problem = "The dashboard does not answer, so this page may be out of date. That of `run --dashboard` " +
        "ends with its run, and `nightcrew serve` then shows the outcome. Trying again.";
    }
    report(ask, problem);
    if (!document.hidden) timer = setTimeout(ask, Date.now() < eagerUntil ? SOON_MS : POLL_MS);
  }
  followers.add(ask);
  ask();
  return ask;
}

function askNow() {
  eagerUntil = Date.now() + 2 * POLL_MS;
  for (const ask of followers) ask();
}

document.addEventListener("visibilitychange", () => document.hidden || askNow());
eagerUntil = Date.now() + 2 * POLL_MS;

let steering = false, fading;

export async function steer(order) {
  if (steering) return;
  steering = true;
  const said = document.getElementById("said");
  clearTimeout(fading);
  [said.textContent, said.className] = ["Sending…", ""];
  let answer;
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(order) };
    answer = await (await fetch(`/api/runs/${runKey}/steer`, request)).json();
  } catch {
    answer = { error: "The dashboard did not answer. Check whether that was recorded." };
  }
  steering = false;
  [said.textContent, said.className] = [answer.error ?? answer.said, answer.error ? "bad" : ""];
  fading = setTimeout(() => (said.textContent = ""), SAID_MS);
  askNow();
}
