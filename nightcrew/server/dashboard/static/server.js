// Asks the server again and again for what a page shows, and lets it know that the page is open.

import { redraw } from "./dom.js";
import { prose } from "./text.js";

const POLL_MS = 1000;
const SOON_MS = 250;

export const runKey = location.pathname.split("/")[2];
const followers = new Set();
const undrawn = new Set();
const problems = new Map();
let eagerUntil = Date.now() + 2 * POLL_MS;
let gone = false;

function report(follower, problem) {
  problems.set(follower, problem);
  const first = [...problems.values()].find(Boolean) ?? "";
  const [notice, link] = ["notice", "link"].map((id) => document.getElementById(id));
  redraw(notice, first, prose);
  notice.hidden = !first;
  link.className = first ? "" : "live";
  if (link.textContent !== link.className) link.textContent = link.className;
}

/** Calls `show` whenever the answer at `address()` changes. Returns a function that asks now. */
export function follow(address, show) {
  let tag, timer, round = 0;
  function draw(body) {
    // What had gone is there again, and the page has been taken down.
    if (gone) return location.reload();
    show(body);
    if (undrawn.delete(ask) && !undrawn.size) dispatchEvent(new Event("drawn"));
  }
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
        queueMicrotask(() => draw(body));
      } else if (response.status === 404 || response.status === 410) {
        dispatchEvent(new CustomEvent("gone", { detail: { refused: response.status === 410, why: problem } }));
        [gone, tag, problem] = [true, null, null];
      }
    } catch {
      if (mine !== round) return;
      problem = "The dashboard does not answer, so this page may be out of date. Trying again. " +
        "If it has ended, `nightcrew serve` starts another.";
    }
    report(ask, problem);
    if (!document.hidden) timer = setTimeout(ask, Date.now() < eagerUntil ? SOON_MS : POLL_MS);
  }
  followers.add(ask);
  undrawn.add(ask);
  ask();
  return ask;
}

export function askNow() {
  eagerUntil = Date.now() + 2 * POLL_MS;
  for (const ask of followers) ask();
}

document.addEventListener("visibilitychange", () => document.hidden || askNow());

/** Keeps the dashboard of `run --dashboard` up, also from a hidden tab, which asks for nothing. */
export function stayPresent() {
  const hold = () => new Promise((release) => {
    const stream = new EventSource("/api/presence");
    stream.onerror = () => stream.readyState === EventSource.CLOSED && release();
  });
  // A browser has six connections to a server, so its tabs take turns at holding one.
  if (navigator.locks) navigator.locks.request("presence", hold);
  else hold();
}
