// The page of one task, one job or the plan.

import { h, keep, redraw } from "./dom.js";
import { decision, decisions, standstill } from "./needs.js";
import { steer } from "./orders.js";
import { button, card, pill, runAddress, subjectAddress, tone, trail } from "./pieces.js";
import { follow, runKey } from "./server.js";
import { taskTree } from "./tasks.js";
import { moment, prose, titled } from "./text.js";

const DIFF_LINES = { "@": "hunk", "+": "added", "-": "removed" };
// The other facts are commands, paths and ids, in which a backtick is just a backtick.
const IN_WORDS = ["State", "Description", "Steps"];

export function showSubject(page, id) {
  const [title, waits, atRest, facts, marks, chapters] = [h("div.title"), h("div"), h("div.card.urgent"), h("div"), h("div"), h("div.stack")];
  page.append(h("div.stack.reading", title, waits, atRest, facts, marks, chapters));
  let tree;
  follow(() => `/api/runs/${runKey}/show?task=${encodeURIComponent(id)}`, (subject) => {
    const above = subject.campaign ? [[subject.run, runAddress(subject.campaign)], [subject.repository, `/runs/${runKey}`]]
      : [[subject.run, `/runs/${runKey}`]];
    trail(`${subject.id} · ${above.at(-1)[0]}`, ...above, [subject.id]);
    redraw(title, [subject.title, subject.stage, subject.retriable, subject.droppable, subject.dependents], () => [
      h("div.line", h("h1", titled(subject.title)), subject.stage && pill(subject.stage)),
      subject.retriable && button("", "Retry", () => steer({ action: "retry", tasks: [subject.id] })),
      subject.droppable && button(".danger", "Drop from the branch", () =>
        confirm(`Take ${subject.id} off the branch?${subject.dependents && ` These depend on it, and go too: ${subject.dependents}.`}`) &&
        steer({ action: "drop", task: subject.id })),
    ]);
    decisions(waits, subject.wait ? [subject.wait] : [], (wait) => h("div.card.urgent", decision(wait)));
    redraw(atRest, subject.standstill, standstill);
    // The state of a task that is open would only contradict its stage.
    const { State: state, ...known } = subject.facts;
    redraw(facts, subject.stage === subject.state ? subject.facts : known, (shown) => state && Object.keys(shown).length > 0 &&
      h("dl.card.facts", Object.entries(shown).map(([name, value]) =>
        [h("dt", name), h("dd.prose", IN_WORDS.includes(name) ? prose(value) : value)])));
    redraw(marks, subject.marks ?? [], (changes) => changes.length > 0 &&
      card("Is the change right?", h("p.muted", prose("`nightcrew rejudge` scores judges by your marks. They do not move the branch.")),
        changes.map((change) => marking(subject.id, change))));
    const keyed = subject.chapters.map((chapter, index) => chapter.id ?? `after ${index}`);
    keep(chapters, keyed, String, () => h("section.card.chapter"))
      .forEach((holder, index) => redraw(holder, subject.chapters[index], chapter));
    if (id === "plan" && !tree) chapters.before((tree = taskTree()).element);
  });
}

/** Pressing the mark that a change has takes it away. */
function marking(task, { attempt, good }) {
  const choice = (label, value) => button(good === value ? ".primary" : "", label,
    () => steer({ action: "mark", task, attempt, good: good === value ? null : value }),
    { "aria-pressed": String(good === value), "data-name": `${label} ${attempt}` });
  return h("div.line.marking", { role: "group", "aria-label": `Attempt ${attempt}` },
    h("span.grow", `Attempt ${attempt}`), choice("Good", true), choice("Bad", false));
}

function chapter({ id, title, took, began, ending, parts }) {
  return h("details", { open: true },
    h("summary", { "data-name": "chapter" }, h(`i.dot.${tone(ending)}`), h("h2.grow", title), began && h("span.muted.when", moment(began)), h("code.muted", id), h("span.muted", took)),
    parts.map((one) => part(one, ending)));
}

function part({ kind, heading, body, job }, ending) {
  const name = heading.replace(/:$/, "");
  switch (kind) {
    case "prompt":
      return h("details.step", h("summary", name), h("pre", body));
    case "reply":
      return h("div.step", h("h3", name), body && h("p.prose", prose(body)));
    case "call":
      return h("pre.call", h("b", name), " ", argumentsOf(body));
    case "diff":
      return h("div.step", h("h3", name), h("pre.diff", { tabindex: 0 }, h("div", diff(body))));
    case "outcome":
      return h("div.step", h(`p.outcome.prose.${tone(ending)}`, prose(heading)), body && h("pre", body),
        job && h("p", h("a", { href: subjectAddress(job) }, "The whole output")));
    case "output":
      return h("pre", { tabindex: 0 }, body || "(no output)");
    default:
      return h("div.step", body ? h("h3", name) : h("p.muted", prose(name)), body && h("pre", { tabindex: 0 }, body));
  }
}

/** A file's header also has lines that begin with - and +, but only before its first hunk. */
function diff(text) {
  let inHeader = false;
  return text.split("\n").map((line) => {
    inHeader = line.startsWith("diff ") || (inHeader && !/^(@@|\[\.\.\.)/.test(line));
    return h(`span.${inHeader ? "file" : DIFF_LINES[line[0]] ?? "same"}`, `${line}\n`);
  });
}

/** A model's arguments are usually JSON, which reads better without its quotes and escapes. */
function argumentsOf(text) {
  try {
    const given = Object.entries(JSON.parse(text));
    const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 1));
    return given.length === 1 ? plain(given[0][1]) : given.map(([name, value]) => `\n${name}: ${plain(value)}`).join("");
  } catch {
    return text;
  }
}
