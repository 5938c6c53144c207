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

  const ask = follow(() => `/api/runs/${runKey}/tasks?${query}`, ({ rows, found, page, pages }) => {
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
    showCounts(counts);
    ask();
  }

  function showCounts(latest) {
    counts = latest;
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

  return { element, showCounts, filter };
}

function rowsOf(rows) {
  if (!rows.length) return h("p.muted", "No tasks to show.");
  return h("table",
    h("thead", h("tr", h("th", "Task"), h("th.state", "State"), ["Attempts", "Time", "Cost"].map((name) => h("th.figure", name)))),
    h("tbody", rows.map((row) => h("tr",
      h(row.depth ? "td.part" : "td", { style: { paddingLeft: `${Math.max(row.depth - 1, 0) * 18}px` }, title: row.title }, subjectLink(row.id, row.title)),
      h("td", pill(row.state)),
      [row.attempts || "", row.time, row.cost].map((value) => h("td.figure", value))))));
}
