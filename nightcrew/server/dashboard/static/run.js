// The page of one run.

import { spendChart, timeline } from "./charts.js";
import { h, redraw } from "./dom.js";
import { needsPanel } from "./needs.js";
import { steer } from "./orders.js";
import { button, card, count, number, pill, progress, subjectLink, totals, trail } from "./pieces.js";
import { follow, runKey } from "./server.js";
import { taskTree } from "./tasks.js";
import { moment, prose } from "./text.js";

export function showRun(page) {
  const [title, actions, tiles] = [h("div"), h("div.actions"), h("dl.tiles")];
  const [findings, slots, merging, spend] = [card("Findings", h("ul.rows")), h("div"), h("div"), h("div")];
  let needs, tree;
  follow(() => `/api/runs/${runKey}`, (run) => {
    const { head } = run;
    if (!tree) {
      tree = taskTree();
      needs = needsPanel(tree.filter);
      page.append(h("div.title", title, actions), tiles, needs.element,
        h("div.columns", tree.element,
          h("div.stack", findings, card("Timeline", slots), card("Merge queue", merging), card("Spend", spend))));
    }
    trail(`${head.waiting ? `(${head.waiting}) ` : ""}${head.name}`, [head.name]);
    const over = !["running", "stopped", "interrupted"].includes(head.status);
    const until = head.status !== "running" && head.last_active;
    // "Needs you" says better what the others of these wait for.
    const reason = (over || head.stage === "stopped" || head.stage === "stopping") && head.reason;
    const stage = over && run.standstill ? "not delivered" : head.stage;
    redraw(title, [stage, head.goal, head.started, until, reason, run.waiting_for, run.output], () => [
      h("div.line", h("h1", head.name), pill(stage), h("code.muted", head.branch)),
      h("p.muted", prose(head.goal)),
      h("p.muted.when", "Started ", moment(head.started), until && [over ? " · ended " : " · last active ", moment(until)]),
      reason && h("p.reason", prose(reason)),
      run.waiting_for && h("p.muted.waiting-for", prose(run.waiting_for)),
      run.output && h("pre", run.output),
    ]);
    redraw(actions, run.can, (can) => [
      can.retry && button("", "Retry all", () => steer({ action: "retry", refused: [] })),
      can.pause && button("", "Pause", () => steer({ action: "pause" })),
      can.cancel && button(".danger", "Cancel run", () =>
        confirm(`End ${head.name} now? What has landed stays on its branch.`) && steer({ action: "cancel" })),
    ]);
    redraw(tiles, [head, run.time_left, run.gate_runs, run.probe_runs, run.spend.budgets], () => figures(run));
    needs.show(run.needs, run.standstill);
    findings.hidden = run.findings.length === 0;
    redraw(findings.lastChild, run.findings, (rules) => rules.map(({ rule, before, after }) =>
      h("li", h("code.grow", rule), h("span.muted", `${number(before)} before`), after !== null && h("b", `${number(after)} after`))));
    redraw(slots, run.timeline, timeline);
    redraw(merging, run.merging, mergeQueue);
    redraw(spend, run.spend, spending);
  });
}

function figures({ head, time_left: left, gate_runs: gates, probe_runs: probes, spend }) {
  const { all, done } = totals(head.counts);
  const ceiling = (key) => spend.budgets.find((budget) => budget.key === key)?.text.replace(/.* of /, " of ");
  const tile = (name, value, rest, more) => h("div.card", h("dt", name), h("dd", h("b", value), h("span.muted", rest), more));
  return [
    tile("Tasks done", number(done), ` of ${number(all)}`, progress(head.stages)),
    tile("Spent", head.spent, ceiling("usd")),
    tile("Running time", head.time, ceiling("time"), left && h("p.muted", left)),
    tile("Gate runs", number(gates), probes > 0 && ` and ${count(probes, "probe")}`),
  ];
}

function mergeQueue({ length, gating, search, wanted, running, queued, gates }) {
  return [
    h("p.muted", length ? `${count(length, "change")} waiting to land${gating ? `, ${number(gating)} at the gate` : ""}.` : "No change is waiting to land."),
    search && h("p", prose(search)),
    running.length > 0 && h("h3", "Running now", wanted > 0 && h("span.muted", `, with ${count(wanted, "more run")} waiting for a judge`)),
    h("ul.rows", running.map((job) => h("li", pill(job.stage), subjectLink(job.id, job.text), h("span.muted", job.time)))),
    running.length > 0 && queued.length > 0 && h("h3", "Changes"),
    h("ul.rows", queued.map((change) => h("li", pill(change.stage), subjectLink(change.id, change.title)))),
    length > queued.length && h("p.muted", `And ${number(length - queued.length)} more.`),
    gates.length > 0 && h("h3", "Latest gate runs"),
    h("ul.rows", gates.map((gate) => h("li", pill(gate.passed ? "passed" : "failed"),
      subjectLink(gate.id, gate.changes ? count(gate.changes, "change") : "the branch alone"),
      h("code.muted", gate.head), h("span.muted", gate.time)))),
  ];
}

function spending(spend) {
  return [
    spend.points.length ? spendChart(spend) : h("p.muted", "This mission uses no model, so it costs no money."),
    h("ul.rows", spend.models.map((use) => h("li", h("span.grow", `${use.role} on `, h("code", use.model)),
      h("span.muted", count(use.calls, "call")), h("b", use.cost)))),
    h("h3", "Budget"),
    h("ul.rows", spend.budgets.map((budget) => h("li.budget", h("code", budget.key),
      h("div.progress", h(`i.${budget.share >= 0.8 ? "warn" : "busy"}`, { style: { width: `${Math.min(budget.share, 1) * 100}%` } })),
      h("span.muted", budget.text)))),
  ];
}
