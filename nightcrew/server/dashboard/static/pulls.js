// A run's pull requests, as the forge describes them when a person asks.

import { h } from "./dom.js";
import { send } from "./orders.js";
import { button, card, pullLink } from "./pieces.js";
import { moment, prose } from "./text.js";

export function pullRequests() {
  const answer = h("div", { role: "status" });
  const asking = button("", "Ask the forge", async () => {
    asking.disabled = true;
    const { pull_requests: pulls, error } = await send({}, "forge");
    asking.disabled = false;
    answer.replaceChildren(h("div", error ? h("p", prose(error)) : [
      pulls.length ? pulls.map(line) : h("p", "The run has no pull request."),
      h("p.muted.when", "Asked ", moment(Date.now() / 1000)),
    ]));
  });
  return card("Pull requests", answer, h("p.marking", asking));
}

function line(pull) {
  const facts = [pull.state, `CI: ${pull.ci ?? "not read"}`, pull.conflicts && `conflicts: ${pull.conflicts}`];
  return [h("p", pullLink(pull), ` ${facts.filter(Boolean).join(", ")}`), pull.error && h("p.muted", prose(pull.error))];
}
