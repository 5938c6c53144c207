// The page of a campaign: one table, with a row for each repository.

import { h, redraw } from "./dom.js";
import { standstill } from "./needs.js";
import { send, steer } from "./orders.js";
import { budgetRows, button, card, count, findingRows, number, pill, progress, pullLink, repositories, runAddress, tile, totals, trail } from "./pieces.js";
import { askNow } from "./server.js";
import { moment, prose } from "./text.js";

const WAITS_SHOWN = 10;

/** Returns the function that shows each answer. */
export function campaignPage(page) {
  const [title, actions, tiles] = [h("div"), h("div.actions"), h("dl.tiles")];
  const [waits, atRest, forge, sums, budgets] = [h("div"), h("div"), h("div.line.marking"), h("p.muted.marking"), h("div")];
  const [needs, findings, table] = [card("Needs you", waits, atRest), card("Findings", h("ul.rows")), repositoryTable()];
  const budget = card("Budget of all repositories together", budgets);
  needs.classList.add("urgent");
  page.append(h("div.title", title, actions), tiles, needs,
    card("Repositories", table.search, forge, table.element, sums), h("div.columns", findings, budget));
  return (run) => {
    const { head, can } = run, { rows } = run.table;
    trail(`${head.waiting ? `(${head.waiting}) ` : ""}${head.name}`, [head.name]);
    const until = head.status !== "running" && head.last_active;
    redraw(title, [head.stage, head.goal, head.reason, head.branch, head.started, until], () => [
      h("div.line", h("h1", head.name), pill(head.stage), h("code.muted", head.branch)),
      h("p.muted", prose(head.goal)),
      h("p.muted.when", "Started ", moment(head.started), until && [" · last active ", moment(until)]),
      h("p.reason", `${head.reason}.`),
    ]);
    redraw(actions, can, () => [
      can.retry && button("", "Retry all", () => steer({ action: "retry", refused: [] })),
      can.pause && button("", "Pause all", () => steer({ action: "pause" })),
      can.cancel && button(".danger", "Cancel all", () =>
        confirm(`End ${head.name} in every repository now? What has landed stays on its branch.`) && steer({ action: "cancel" })),
    ]);
    redraw(tiles, [head, run.budgets], () => figures(run));
    const waiting = rows.filter((row) => row.waiting).map(({ repository, key, waiting }) => ({ repository, key, waiting }));
    needs.hidden = !waiting.length && !run.standstill;
    redraw(waits, waiting, decisions);
    redraw(atRest, run.standstill, standstill);
    redraw(forge, [can.forge, run.forge], () => can.forge && asking(run.forge));
    table.show(run.table);
    redraw(sums, run.totals, (text) => text);
    findings.hidden = !run.findings.length;
    redraw(findings.lastChild, run.findings, findingRows);
    budget.hidden = !run.budgets.length;
    redraw(budgets, run.budgets, budgetRows);
  };
}

function figures({ head, budgets }) {
  const { all, done } = totals(head.counts), { statuses } = head;
  const ceiling = (key) => budgets.find((budget) => budget.key === key)?.text.replace(/.* of /, " of ");
  return [
    tile("Repositories done", number(statuses.succeeded ?? 0), ` of ${number(head.repositories)}`, progress(statuses)),
    tile("Tasks done", number(done), ` of ${number(all)}`),
    tile("Spent", head.spent, ceiling("usd")),
    tile("Running time", head.time, ceiling("time")),
  ];
}

const nameOf = ({ repository, key }) => key ? h("a", { href: runAddress(key) }, repository) : h("span", repository);

function decisions(rows) {
  return [
    rows.slice(0, WAITS_SHOWN).map((row) => h("p.need.line", pill("warn", count(row.waiting, "decision")), nameOf(row))),
    rows.length > WAITS_SHOWN && h("p.need.muted", `And decisions in ${repositories(rows.length - WAITS_SHOWN)} after these.`),
  ];
}

function asking({ left, at }) {
  const said = h("span.muted.when", left ? `${repositories(left)} to go…`
    : at ? ["Asked ", moment(at)] : "Pull requests are shown as last delivered.");
  async function ask() {
    const { error } = await send({}, "forge");
    if (error) said.textContent = error;
    askNow();
  }
  return [button("", "Ask the forge", ask, { disabled: left > 0 }), said];
}

/** Each repository has a body of its own, so that an update leaves the other rows alone. */
function repositoryTable() {
  const search = h("input", {
    type: "search", placeholder: "Find by name, status or reason  ( / )", "aria-label": "Find repositories",
    value: new URLSearchParams(location.search).get("find"),
    oninput() {
      history.replaceState(null, "", `?${new URLSearchParams({ find: search.value })}`);
      filter();
    },
  });
  const [top, none] = [h("thead"), h("p.muted.marking", "No repository fits.")];
  const table = h("table.repositories", top), bodies = [];
  let texts = [];

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    bodies.forEach((body, index) => (body.hidden = !words.every((word) => texts[index].includes(word))));
    none.hidden = bodies.some((body) => !body.hidden);
  }

  function show({ heads, rows }) {
    redraw(top, heads, () => h("tr", heads.map((head) => h("th", { scope: "col" }, head))));
    while (bodies.length > rows.length) bodies.pop().remove();
    while (bodies.length < rows.length) bodies.push(table.appendChild(h("tbody")));
    rows.forEach((row, index) => redraw(bodies[index], [heads, row], () => lines(heads, row)));
    texts = rows.map((row) => [...row.cells, ...row.remarks].join(" ").toLowerCase());
    filter();
  }

  return { search, element: h("div", table, none), show };
}

function lines(heads, row) {
  function cell(text, index) {
    const head = heads[index], named = { "data-head": head };
    if (head === "Repository") return h("td", nameOf(row));
    if (head === "Status") return h("td", pill(row.waiting ? "warn" : row.status, text));
    if (head === "Pull request") return h("td.pulls", named, row.pull_requests.map((pull) => [pullLink(pull), " "]));
    if (head === "Head") return h("td", named, text && h("code", text));
    return h("td", named, text);
  }
  return [
    h("tr", row.cells.map(cell)),
    row.remarks.length > 0 && h("tr.remarks", h("td", { colspan: heads.length },
      row.remarks.map((remark) => h("p", prose(remark))),
      row.output && h("details", h("summary", "Output"), h("pre", row.output)))),
  ];
}
