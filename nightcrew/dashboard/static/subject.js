// The page of one task, one job or the plan.

import { h, keep, redraw } from "./dom.js";
import { decision, decisions } from "./needs.js";
import { button, pill, subjectAddress, tone, trail } from "./pieces.js";
import { follow, runKey, steer } from "./server.js";
import { taskTree } from "./tasks.js";

const DIFF_LINES = [[/^(diff |index |--- |\+\+\+ )/, "file"], [/^@@/, "hunk"], [/^\+/, "added"], [/^-/, "removed"]];

export function showSubject(page, id) {
  const [title, waits, facts, chapters] = [h("div.title"), h("div"), h("div"), h("div.stack")];
  page.append(h("div.stack.reading", title, waits, facts, chapters));
  let tree;
  follow(() => `/api/runs/${runKey}/show?task=${encodeURIComponent(id)}`, (subject) => {
    trail(`${subject.id} · ${subject.run}`, [subject.run, `/runs/${runKey}`], [subject.id]);
    redraw(title, [subject.title, subject.state, subject.retriable], () => [
      h("div.line", h("h1", subject.title), subject.state && pill(subject.state)),
      subject.retriable && button("", "Retry", () => steer({ action: "retry", tasks: [subject.id] })),
    ]);
    decisions(waits, subject.wait ? [subject.wait] : [], (wait) => h("div.card.urgent", decision(wait)));
    redraw(facts, subject.facts, (known) => known.State &&
      h("dl.card.facts", Object.entries(known).map(([name, value]) => [h("dt", name), h("dd.prose", value)])));
    const keyed = subject.chapters.map((chapter, index) => chapter.id ?? `after ${index}`);
    keep(chapters, keyed, String, () => h("section.card.chapter"))
      .forEach((holder, index) => redraw(holder, subject.chapters[index], chapter));
    if (id === "plan" && !tree) chapters.before((tree = taskTree()).element);
  });
}

function chapter({ id, title, took, ending, parts }) {
  return h("details", { open: true },
    h("summary", { "data-name": "chapter" }, h(`i.dot.${tone(ending)}`), h("h2.grow", title), h("code.muted", id), h("span.muted", took)),
    parts.map((one) => part(one, ending)));
}

function part({ kind, heading, body, job }, ending) {
  const name = heading.replace(/:$/, "");
  switch (kind) {
    case "prompt":
      return h("details.step", h("summary", name), h("pre", body));
    case "reply":
      return h("div.step", h("h3", name), body && h("p.prose", body));
    case "call":
      return h("pre.call", h("b", name), " ", argumentsOf(body));
    case "diff":
      return h("div.step", h("h3", name), h("pre.diff", { tabindex: 0 }, h("div", body.split("\n").map((line) =>
        h(`span.${DIFF_LINES.find(([start]) => start.test(line))?.[1] ?? "same"}`, `${line}\n`)))));
    case "outcome":
      return h("div.step", h(`p.outcome.prose.${tone(ending)}`, heading), body && h("pre", body),
        job && h("p", h("a", { href: subjectAddress(job) }, "The whole output")));
    case "output":
      return h("pre", { tabindex: 0 }, body || "(no output)");
    default:
      return h("div.step", h(body ? "h3" : "p.muted", name), body && h("pre", { tabindex: 0 }, body));
  }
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
