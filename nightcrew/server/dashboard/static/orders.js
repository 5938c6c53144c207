// Sends orders one after the other, as they were given, and shows what became of each.

import { h } from "./dom.js";
import { askNow, runKey } from "./server.js";
import { prose } from "./text.js";

const SAID_MS = 8000, REFUSED_MS = 30_000;
const unanswered = new Set();
let last = Promise.resolve();

addEventListener("beforeunload", (event) => unanswered.size > 1 && event.preventDefault());

export function steer(order) {
  const body = JSON.stringify(order);
  // A double click is one order.
  if (unanswered.has(body)) return;
  unanswered.add(body);
  const line = h("p.prose", { onclick: () => getSelection().isCollapsed && line.remove() }, "Sending…");
  document.getElementById("said").append(line);
  last = last.then(async () => {
    let answer = await send(order);
    while (answer.refused) {
      answer = confirm(answer.said) ? await send({ ...order, refused: answer.refused }) : { said: "Nothing was retried." };
    }
    unanswered.delete(body);
    line.replaceChildren(h("span", prose(answer.error ?? answer.said)));
    line.classList.toggle("bad", Boolean(answer.error));
    setTimeout(() => line.remove(), answer.error ? REFUSED_MS : SAID_MS);
    askNow();
  });
}

export async function send(order, path = "steer") {
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(order) };
    return await (await fetch(`/api/runs/${runKey}/${path}`, request)).json();
  } catch {
    return { error: "The dashboard did not answer. Check whether that was recorded." };
  }
}
