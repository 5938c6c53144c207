// The timeline and the spend over time. Both stretch to any width, with their labels as text.

import { h } from "./dom.js";
import { count, number, subjectAddress, tone } from "./pieces.js";

const QUEUES = { plan: "Planners", work: "Workers", judge: "Judges", gate: "Gate", shadow: "Shadow" };
const ENDINGS = { good: "done", bad: "refused or failed", running: "running", withdrawn: "withdrawn" };

function clock(seconds) {
  if (seconds < 60) return `${+seconds.toFixed(seconds < 1 ? 2 : seconds < 10 ? 1 : 0)}s`;
  const [minutes, two] = [Math.floor(seconds / 60), (value) => String(Math.floor(value)).padStart(2, "0")];
  return minutes < 60 ? `${minutes}m${two(seconds % 60)}s` : `${Math.floor(minutes / 60)}h${two(minutes % 60)}m`;
}

const axis = (seconds) => h("div.axis", [0, 1, 2, 3, 4].map((quarter) => h("span", clock((seconds * quarter) / 4))));

export function timeline({ seconds, queues }) {
  if (!queues.length) return h("p.muted", "No job has started yet.");
  const percent = (time) => `${(time / (seconds || 1)) * 100}%`;
  // The task tree leads to the same pages, so hundreds of bars stay out of the keyboard's way.
  const bar = ([start, end, ending, subject]) => h(`${subject ? "a" : "i"}.${tone(ending)}`, {
    href: subject && subjectAddress(subject), tabindex: subject && -1,
    title: `${subject ?? "several jobs"}: ${ENDINGS[ending]}, ${clock(start)} to ${clock(end)}`,
    style: { left: percent(start), width: percent(end - start) },
  });
  return [
    h("div.plot", queues.map(({ queue, slots, busy, lanes }) => [
      h("div.label", QUEUES[queue], slots > 1 && h("small", `${busy} busy, peak ${slots}`),
        slots > lanes.length && h("small", `${lanes.length} shown`)),
      h("div.lanes", { role: "img", "aria-label": `${QUEUES[queue]}: ${count(slots, "slot")}, ${busy} busy` },
        lanes.map((lane) => h("div.lane", lane.map(bar)))),
    ]), h("span"), axis(seconds)),
    h("p.legend", Object.entries(ENDINGS).map(([ending, text]) => h("span", h(`i.dot.${tone(ending)}`), text))),
  ];
}

export function spendChart({ key, seconds, points, limit }) {
  const last = points.at(-1)[1];
  const top = Math.max(limit ?? 0, ...points.map((point) => point[1])) || 1;
  const amount = (value) => (key === "usd" ? `$${value.toFixed(value && value < 0.1 ? 4 : 2)}` : number(Math.round(value)));
  const y = (value) => 100 - (value / top) * 100;
  const line = `M0 100${points.map(([at, value]) => `H${(at / (seconds || 1)) * 100}V${y(value)}`).join("")}H100`;
  const label = `${amount(last)} ${key === "usd" ? "" : "tokens "}spent${limit ? `, of ${amount(limit)}` : ""}`;
  return [
    h("div.plot",
      h("div.scale", [top, top / 2, 0].map((value) => h("span", amount(value)))),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
        [50, 100].map((level) => h("line.rule", { x1: 0, x2: 100, y1: level, y2: level })),
        h("path.area", { d: `${line}V100Z` }), h("path.curve", { d: line }),
        limit !== null && h("line.limit", { x1: 0, x2: 100, y1: y(limit), y2: y(limit) })),
      h("span"), axis(seconds)),
    h("p.legend", h("span", h("i.dot.busy"), key === "usd" ? "spent" : "tokens"), limit !== null && h("span", h("i.dot.warn"), "budget")),
  ];
}
