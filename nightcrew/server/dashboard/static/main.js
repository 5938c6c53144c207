// Picks the page that the address names, and minds what all pages share.

import { campaignPage } from "./campaign.js";
import { h, redraw } from "./dom.js";
import { card, pill } from "./pieces.js";
import { runPage } from "./run.js";
import { showRuns } from "./runs.js";
import { follow, runKey, stayPresent } from "./server.js";
import { showSubject } from "./subject.js";
import { prose } from "./text.js";

const page = document.getElementById("page");
const root = document.documentElement;

root.dataset.theme = localStorage.theme ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.theme = root.dataset.theme = other === system ? "" : other;
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});

addEventListener("signed-out", () => {
  const token = h("input", { type: "password", autocomplete: "current-password", required: true, pattern: "[!-~]+", "aria-label": "Token" });
  const wrong = h("p.muted", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    const response = await fetch("/api/session", { method: "POST", headers: { Authorization: `Bearer ${token.value}` } });
    if (response.ok) location.reload();
    else wrong.textContent = "That is not this dashboard's token.";
  }
  page.replaceChildren(h("div.narrow", card("Sign in",
    h("p.muted", "Open the address that nightcrew printed when it started, or enter the token."),
    h("form.reply", { onsubmit }, token, h("button.primary", "Sign in")), wrong)));
  document.getElementById("link").hidden = true;
  token.focus();
}, { once: true });

addEventListener("gone", ({ detail }) => redraw(page, detail, ({ refused, why }) => {
  const [first, ...output] = why.split("\n");
  return h("div.stack.reading",
    h("div.line", h("h1", refused ? "The run did not begin" : "Not here"), refused && pill("refused")),
    h("div.card", h("p", prose(first)), output.length > 0 && h("pre", output.join("\n"))));
}));

// The browser would restore the position on Back, but the page is still empty when it tries.
history.scrollRestoration = "manual";
addEventListener("pagehide", () => sessionStorage.setItem(location.href, scrollY));
if (performance.getEntriesByType("navigation")[0]?.type !== "navigate") {
  const top = Number(sessionStorage.getItem(location.href));
  addEventListener("drawn", () => scrollY || scrollTo({ top }), { once: true });
}

stayPresent();
const subject = new URLSearchParams(location.search).get("task");
if (!runKey) showRuns(page);
else if (subject === null) showRun();
else showSubject(page, subject);

/** Only the first answer tells a campaign from a run. */
function showRun() {
  let show;
  follow(() => `/api/runs/${runKey}`, (run) => (show ??= run.table ? campaignPage(page) : runPage(page))(run));
}
