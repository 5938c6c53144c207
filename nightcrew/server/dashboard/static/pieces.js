// Small things that several pages show.

import { h } from "./dom.js";
import { runKey } from "./server.js";
import { titled } from "./text.js";

const TONES = {
  good: ["accepted", "succeeded", "passed"],
  calm: ["skipped", "split"],
  busy: ["running", "planning", "working", "judging", "merging", "gating", "probing"],
  warn: ["waiting for you", "ready to continue", "not delivered", "pausing", "stopping", "stopped", "interrupted", "blocked", "suspect", "parked", "approval", "question"],
  still: ["paused"],
  bad: ["failed", "incomplete", "refused", "unreadable"],
};

export const tone = (word) => Object.keys(TONES).find((key) => key === word || TONES[key].includes(word)) ?? "idle";
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const pill = (word, text = word) => h(`span.pill.${tone(word)}`, text);
export const runAddress = (key) => `/runs/${encodeURIComponent(key)}`;
export const repositories = (value) => `${number(value)} ${value === 1 ? "repository" : "repositories"}`;
export const subjectAddress = (id) => `/runs/${runKey}?task=${encodeURIComponent(id)}`;
export const subjectLink = (id, title) =>
  h("a.subject", { href: subjectAddress(id) }, h("code", id), title && " ", title && h("span", titled(title)));
export const button = (spec, label, onclick, more) => h(`button${spec}`, { type: "button", onclick, ...more }, label);
export const card = (title, ...children) =>
  h("section.card", { "aria-label": title }, h("h2", title), children);

export const tile = (name, value, rest, more) => h("div.card", h("dt", name), h("dd", h("b", value), h("span.muted", rest), more));
export const findingRows = (rules) => rules.map(({ rule, before, after }) =>
  h("li", h("code.grow", rule), h("span.muted", `${number(before)} before`), after !== null && h("b", `${number(after)} after`)));
export const budgetRows = (budgets) => h("ul.rows", budgets.map((budget) => h("li.budget", h("code", budget.key),
  h("div.progress", h(`i.${budget.share >= 0.8 ? "warn" : "busy"}`, { style: { width: `${Math.min(budget.share, 1) * 100}%` } })),
  h("span.muted", budget.text))));
/** The server gives an `href` only for a web address. */
export const pullLink = ({ href, url, number: id }) =>
  href ? h("a", { href, title: url, rel: "noreferrer" }, `#${id}`) : h("span", url);

export function totals(counts) {
  const all = Object.values(counts).reduce((sum, value) => sum + value, 0) - (counts.split ?? 0);
  return { all, done: (counts.accepted ?? 0) + (counts.skipped ?? 0) };
}

export function progress(counts) {
  const order = ["good", "calm", "bad", "warn", "busy", "still", "idle"];
  const states = Object.keys(counts).filter((state) => state !== "split");
  states.sort((a, b) => order.indexOf(tone(a)) - order.indexOf(tone(b)));
  const label = states.map((state) => `${counts[state]} ${state}`).join(", ") || "no tasks";
  return h("div.progress", { role: "img", "aria-label": label, title: label },
    states.map((state) => h(`i.${tone(state)}`, { style: { flexGrow: counts[state] } })));
}

export function trail(title, ...steps) {
  document.title = `${title} · nightcrew`;
  const holder = document.getElementById("trail");
  if (!holder.children.length) holder.append(...steps.map(([text, href]) => h(href ? "a" : "span", { href }, text)));
}
