// The page of one run.

import { spendChart, timeline } from "./charts.js";
import { h, redraw } from "./dom.js";
import { needsPanel } from "./needs.js";
import { steer } from "./orders.js";
import { budgetRows, button, card, count, findingRows, number, pill, progress, runAddress, subjectLink, tile, totals, trail } from "./pieces.js";
import { pullRequests } from "./pulls.js";
import { taskTree } from "./tasks.js";
import { moment, prose } from "./text.js";

/** Returns the function that shows each answer. */
export function runPage(page) {
  const [title, actions, tiles] = [h("div"), h("div.actions"), h("dl.tiles")];
  const [findings, slots, merging, spend] = [card("Findings", h("ul.rows")), h("div"), h("div"), h("div")];
  const pulls = pullRequests();
  let needs, tree;
  return (run) => {
    const { head } = run;
    if (!tree) {
      tree = taskTree();
      needs = needsPanel(tree.filter);
      page.append(h("div.title", title, actions), tiles, needs.element,
        h("div.columns", tree.element,
          h("div.stack", pulls, findings, card("Timeline", slots), card("Merge queue", merging), card("Spend", spend))));
    }
    const name = run.campaign ? `${head.name} in ${head.repository}` : head.name;
    const steps = run.campaign ? [[head.name, runAddress(run.campaign)], [head.repository]] : [[head.name]];
    trail(`${head.waiting ? `(${head.waiting}) ` : ""}${name}`, ...steps);
    const over = !["running", "stopped", "interrupted"].includes(head.status);
    const until = head.status !== "running" && head.last_active;
    // "Needs you" says better what the others of these wait for.
    const reason = (over || head.stage === "stopped" || head.stage === "stopping") && head.reason;
    const stage = over && run.standstill ? "not delivered" : head.stage;
    redraw(title, [stage, head.goal, head.started, until, reason, run.waiting_for, run.output], () => [
      h("div.line", h("h1", run.campaign ? head.repository : head.name), pill(stage), h("code.muted", head.branch)),
      run.campaign && h("p", h("a", { href: runAddress(run.campaign) }, `All repositories of ${head.name}`)),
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
        confirm(`End ${name} now? What has landed stays on its branch.`) && steer({ action: "cancel" })),
    ]);
    redraw(tiles, [head, run.time_left, run.gate_runs, run.probe_runs, run.spend.budgets], () => figures(run));
    needs.show(run.needs, run.standstill);
    findings.hidden = run.findings.length === 0;
    redraw(findings.lastChild, run.findings, findingRows);
    pulls.hidden = !run.can.forge;
    redraw(slots, run.timeline, timeline);
    redraw(merging, run.merging, mergeQueue);
    redraw(spend, run.spend, spending);
  };
}

function figures({ head, time_left: left, gate_runs: gates, probe_runs: probes, spend }) {
  const { all, done } = totals(head.counts);
  const budgetOf = (key) => spend.budgets.find((budget) => budget.key === key);
  const ceiling = (key) => !budgetOf(key)?.shared && budgetOf(key)?.text.replace(/.* of /, " of ");
  const together = (key) => budgetOf(key)?.shared && h("p.muted", `All repositories: ${budgetOf(key).text}`);
  return [
    tile("Tasks done", number(done), ` of ${number(all)}`, progress(head.stages)),
    tile("Spent", head.spent, ceiling("usd"), together("usd")),
    tile("Running time", head.time, ceiling("time"), [left && h("p.muted", left), together("time")]),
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
  const [shared, own] = [true, false].map((wanted) => spend.budgets.filter((budget) => Boolean(budget.shared) === wanted));
  return [
    spend.points.length ? spendChart(spend) : h("p.muted", "This mission uses no model, so it costs no money."),
    h("ul.rows", spend.models.map((use) => h("li", h("span.grow", `${use.role} on `, h("code", use.model)),
      h("span.muted", count(use.calls, "call")), h("b", use.cost)))),
    shared.length > 0 && [h("h3", "Budget of all repositories together"), budgetRows(shared)],
    own.length > 0 && [h("h3", shared.length ? "Budget of this repository" : "Budget"), budgetRows(own)],
  ];
}
