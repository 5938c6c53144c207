// What needs a person: decisions first, then what did not land.

import { h, keep, redraw } from "./dom.js";
import { button, card, count, number, pill, subjectAddress, subjectLink } from "./pieces.js";
import { steer } from "./server.js";

const SETTLE_MS = 700;

export function needsPanel(filter) {
  const [waits, rest] = [h("div"), h("div")];
  const element = card("Needs you", waits, rest);
  function show(needs) {
    const any = needs.waiting + needs.failures.length + needs.doubts.length > 0 || Boolean(needs.standstill);
    element.classList.toggle("urgent", any);
    decisions(waits, needs.waits, (wait) => decision(wait, true));
    redraw(rest, needs, () => [
      !any && h("p.muted", "Nothing."),
      needs.waiting > needs.waits.length &&
        h("p.need.muted", `${number(needs.waiting - needs.waits.length)} more decisions come after these.`),
      needs.standstill && h("p.need", needs.standstill),
      needs.failures.map((group) => failure(group, filter)),
      needs.doubts.map((doubt) => h("p.need", doubt)),
    ]);
  }
  return { element, show };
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
    ? { "aria-label": `Answer for ${subject}`, placeholder: `Its default: ${wait.default}`, required: true }
    : { "aria-label": `Reason for ${subject}`, placeholder: "Reason (optional)" });
  const rule = (deny) => () => steer({ action: "approve", stamps: { [subject]: stamp }, deny, reason: words.value });
  const onsubmit = (event) => {
    event.preventDefault();
    // Enter in the box for a reason says neither yes nor no.
    if (asks) steer({ action: "answer", subject, stamp, text: words.value });
  };
  return h("div.need",
    h("div",
      h("div.line", pill(asks ? "question" : "approval"), linked && subjectLink(subject, wait.title)),
      h("p.prose", wait.text, " ", linked && !asks && h("a", { href: subjectAddress(subject) }, `See the ${wait.kind}`)),
      wait.limit && h("p.muted", `After ${wait.limit} with no word, ${asks ? "its default applies" : "it is refused"}.`)),
    h("form.reply", { onsubmit }, words, asks
      ? h("button.primary", { "aria-label": `Answer ${subject}` }, "Answer")
      : [button(".primary", "Approve", rule(false), { "aria-label": `Approve ${subject}` }),
        button("", "Refuse", rule(true), { "aria-label": `Refuse ${subject}` })]));
}

function failure({ state, cause, count: size, tasks, output, whole }, filter) {
  const name = `${state} ${cause}`;
  return h("div.need",
    h("div",
      h("div.line", pill(state), h("b", count(size, "task"), cause && `, cause: ${cause}`)),
      tasks.map((task) => h("p", subjectLink(task.id, task.title), h("span.muted", ` — ${task.reason}`))),
      output && h("details", h("summary", { "data-name": name }, `Output of ${tasks[0].id}`), h("pre", output),
        h("p", h("a", { href: subjectAddress(whole) }, "The whole output")))),
    h("div.actions",
      size > tasks.length && button("", "List them", () => filter(state, cause ? `cause:${cause}` : ""), { "data-name": `list ${name}` }),
      cause && state === "failed" && button("", size > 1 ? `Retry these ${number(size)}` : "Retry",
        () => steer({ action: "retry", cause }), { "data-name": `retry ${name}` })));
}
