// The task tree, a page at a time. The address holds the filter, so Back returns to it.

import { h, redraw } from "./dom.js";
import { button, card, count, number, pill, subjectLink, tone } from "./pieces.js";
import { follow, runKey } from "./server.js";

export function taskTree() {
  const query = new URLSearchParams(location.search);
  const [chips, table, pager] = [h("div.chips"), h("div"), h("div.pager")];
  const search = h("input", {
    type: "search", placeholder: "Find by title, id or path  ( / )", "aria-label": "Find tasks",
    value: query.get("find"), oninput: () => change({ find: search.value, page: "" }),
  });
  const element = card("Tasks", search, chips, table, pager);
  let counts = {};

  function address() {
    const [stage, find, page] = ["state", "find", "page"].map((name) => query.get(name) ?? "");
    return `/api/runs/${runKey}/tasks?${new URLSearchParams({ stage, find, page })}`;
  }

  const ask = follow(address, ({ rows, found, page, pages, stages }) => {
    counts = stages;
    // The last task has left the chosen stage, and its chip has gone with it.
    if (query.has("state") && !(query.get("state") in counts)) return change({ state: "", page: "" });
    showChips();
    redraw(table, rows, rowsOf);
    redraw(pager, [found, page, pages], () => pages > 1 && [
      h("span.muted.grow", `${count(found, "task")}, page ${number(page)} of ${number(pages)}`),
      button("", "Previous", () => change({ page: page - 1 }), { disabled: page === 1 }),
      button("", "Next", () => change({ page: page + 1 }), { disabled: page === pages }),
    ]);
  });

  function change(values) {
    for (const [name, value] of Object.entries(values)) value ? query.set(name, value) : query.delete(name);
    history.replaceState(null, "", `?${query}`);
    showChips();
    ask();
  }

  function showChips() {
    const chosen = query.get("state") ?? "";
    const chip = (state, ...label) => button(".chip", label, () => change({ state, page: "" }),
      { "aria-pressed": String(state === chosen), "data-name": state });
    redraw(chips, [counts, chosen], () => [chip("", "all"),
      Object.entries(counts).map(([state, size]) => chip(state, h(`i.dot.${tone(state)}`), `${state} ${number(size)}`))]);
  }

  function filter(state, find) {
    search.value = find;
    change({ state, find, page: "" });
    search.focus();
  }

  return { element, filter };
}

function rowsOf(rows) {
  if (!rows.length) return h("p.muted", "No tasks to show.");
  return h("table",
    h("thead", h("tr", h("th", "Task"), h("th.state", "State"), ["Attempts", "Time", "Cost"].map((name) => h("th.figure", name)))),
    h("tbody", rows.map((row) => h("tr",
      h(row.depth ? "td.part" : "td", { style: { paddingLeft: `${Math.max(row.depth - 1, 0) * 18}px` } }, subjectLink(row.id, row.title)),
      h("td", pill(row.stage)),
      [row.attempts || "", row.time, row.cost].map((value) => h("td.figure", value))))));
}
