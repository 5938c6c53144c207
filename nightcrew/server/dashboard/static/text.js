// Shows text as its writer meant it: code as code, a path by its file's name, a moment as a date.

import { h } from "./dom.js";

/** What stands between backticks becomes code. All of it stays text. */
export function prose(text, plain = (piece) => piece) {
  return (text ?? "").split(/(```[^]*?```|`[^`\n]+`)/).map((piece, index) => {
    if (index % 2 === 0) return plain(piece);
    if (!piece.startsWith("```")) return h("code.inline", piece.slice(1, -1));
    return h("code.block", piece.slice(3, -3).replace(/^[\w+-]*\n/, "").trimEnd());
  });
}

/** A title, whose folders recede and may wrap, so that each file's name is seen whole. */
export const titled = (text) => prose(text, (piece) => piece.split(/(\S*\/[^\s/]+)/).map((word, index) => {
  if (index % 2 === 0) return word;
  const folders = word.split("/"), name = folders.pop();
  return [h("span.muted", folders.map((folder) => [`${folder}/`, h("wbr")])), h("span.name-of-file", name)];
}));

/** In the browser's zone, and with the year unless it is this one. */
export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const shown = { weekday: "short", day: "numeric", month: "short", year, hour: "2-digit", minute: "2-digit" };
  const title = date.toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
  return h("time", { datetime: date.toISOString(), title }, date.toLocaleString(undefined, shown));
}
