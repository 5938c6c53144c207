// The page of all runs.

import { h, keep, redraw } from "./dom.js";
import { count, number, pill, progress, repositories, runAddress, totals } from "./pieces.js";
import { follow } from "./server.js";
import { moment, prose } from "./text.js";

export function showRuns(page) {
  const [head, list] = [h("div.title"), h("ul.runs")];
  page.append(head, list);
  follow(() => "/api/runs", ({ bus, runs }) => {
    redraw(head, [bus, runs.length], () => h("div", h("h1", "Runs"), h("p.muted",
      runs.length ? `${count(runs.length, "run")} on ${bus ?? "this machine"}`
        : ["There is no run yet. Start one with ", h("code", `nightcrew ${bus ? "submit" : "run"}`), "."])));
    keep(list, runs, (run) => `${runs.indexOf(run)} ${run.key}`, () => h("li.card"))
      .forEach((item, index) => redraw(item, runs[index], row));
  });
}

function row(run) {
  const { all, done } = totals(run.counts ?? {});
  return [
    h("div",
      h("div.line", h("a.name", { href: runAddress(run.key) }, run.name), pill(run.stage ?? run.status),
        run.waiting > 0 && pill("warn", `${count(run.waiting, "decision")} for you`),
        run.statuses?.refused > 0 && pill("bad", `${repositories(run.statuses.refused)} refused`),
        run.unfinished > 0 && pill("bad", `${number(run.unfinished)} did not land`)),
      h("p.muted.clipped", prose(run.goal ?? run.reason))),
    run.statuses ? h("div", progress(run.statuses), h("p.muted", `${number(run.statuses.succeeded ?? 0)} of ${repositories(run.repositories)} done`))
      : run.counts && h("div", progress(run.stages), h("p.muted", `${number(done)} of ${count(all, "task")} done`)),
    run.counts && h("div.figures", h("b", moment(run.started)), h("p.muted", [run.repository, run.time, run.spent].filter(Boolean).join(" · "))),
  ];
}
