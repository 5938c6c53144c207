// What needs a person: decisions first, then what did not land.

import { h, keep, redraw } from "./dom.js";
import { steer } from "./orders.js";
import { button, card, count, number, pill, subjectAddress, subjectLink } from "./pieces.js";
import { moment, prose, titled } from "./text.js";

const SETTLE_MS = 700;

export function needsPanel(filter) {
  const [atRest, waits, rest] = [h("div"), h("div"), h("div")];
  // Nothing may appear above the decisions, and move another one under the pointer.
  const element = card("Needs you", waits, atRest, rest);
  function show(needs, stopped) {
    const any = needs.waiting + needs.failures.length + needs.doubts.length > 0 || Boolean(needs.standstill);
    element.classList.toggle("urgent", any);
    redraw(atRest, stopped, standstill);
    decisions(waits, needs.waits, (wait) => decision(wait, true));
    redraw(rest, needs, () => [
      !any && h("p.muted", "Nothing."),
      needs.waiting > needs.waits.length &&
        h("p.need.muted", `${number(needs.waiting - needs.waits.length)} more decisions come after these.`),
      needs.failures.map((group) => failure(group, filter)),
      needs.doubts.map((doubt) => h("p.need", prose(doubt))),
    ]);
  }
  return { element, show };
}

/** Why a run will not go on by itself, and the button that makes it. */
export function standstill(rest) {
  if (!rest) return null;
  const { text, trouble, stamp, after_pilot: afterPilot } = rest;
  const go = () => (!afterPilot || confirm("The pilot is done. Do all the other tasks too?")) && steer({ action: "continue", stamp });
  return h("div.need",
    h("div", h("p.prose", prose(text)), trouble && h("p.reason", prose(trouble))),
    h("div.actions", stamp && button(".primary", "Continue", go)));
}

/** When a wait goes, another moves under the pointer. A click that was on its way must miss it. */
export function decisions(holder, waits, make) {
  const before = [...holder.children];
  keep(holder, waits, (wait) => wait.stamp, make);
  if (before.every((item) => item.isConnected)) return;
  for (const ruling of holder.querySelectorAll("button[type=button]")) {
    ruling.disabled = true;
    setTimeout(() => (ruling.disabled = false), SETTLE_MS);
  }
}

export function decision(wait, linked) {
  const { subject, stamp } = wait;
  const asks = wait.kind === "question";
  const words = h("input", asks
    ? { "aria-label": `Answer for ${subject}`, placeholder: "Your answer", required: true }
    : { "aria-label": `Reason for ${subject}`, placeholder: "Reason (optional)" });
  const rule = (deny) => () => steer({ action: "approve", stamps: { [subject]: stamp }, deny, reason: words.value });
  const answer = (text) => steer({ action: "answer", subject, stamp, text });
  const usual = asks && wait.default.trim();
  const onsubmit = (event) => {
    event.preventDefault();
    // Enter in the box for a reason says neither yes nor no.
    if (asks) answer(words.value);
  };
  return h("div.need",
    h("div",
      h("div.line", pill(asks ? "question" : "approval"), linked && subjectLink(subject, wait.title), h("span.muted.when", moment(wait.since))),
      h("p.prose", asks ? prose(wait.text) : titled(wait.text), " ", linked && !asks && h("a", { href: subjectAddress(subject) }, `See the ${wait.kind}`)),
      usual && h("p.prose", h("span.muted", "Its default: "), prose(usual)),
      wait.limit && h("p.muted", `After ${wait.limit} with no word, ${asks ? "its default applies" : "it is refused"}.`)),
    h("form.reply", { onsubmit }, words, asks
      ? [h("button.primary", { "aria-label": `Answer ${subject}` }, "Answer"),
        usual && button("", "Use default", () => answer(wait.default), { "aria-label": `Use default for ${subject}` })]
      : [button(".primary", "Approve", rule(false), { "aria-label": `Approve ${subject}` }),
        button("", "Refuse", rule(true), { "aria-label": `Refuse ${subject}` })]));
}

function failure({ state, cause, count: size, tasks, output, whole }, filter) {
  const name = `${state} ${cause}`;
  return h("div.need",
    h("div",
      h("div.line", pill(state), h("b", count(size, "task"), cause && `, cause: ${cause}`)),
      tasks.map((task) => h("p", subjectLink(task.id, task.title), h("span.muted", " — ", prose(task.reason)))),
      output && h("details", h("summary", { "data-name": name }, `Output of ${tasks[0].id}`), h("pre", output),
        h("p", h("a", { href: subjectAddress(whole) }, "The whole output")))),
    h("div.actions",
      size > tasks.length && button("", "List them", () => filter(state, cause ? `cause:${cause}` : ""), { "data-name": `list ${name}` }),
      cause && state === "failed" && button("", size > 1 ? `Retry these ${number(size)}` : "Retry",
        () => steer({ action: "retry", cause }), { "data-name": `retry ${name}` })));
}
