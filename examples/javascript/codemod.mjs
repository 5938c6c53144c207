import { readFileSync, writeFileSync } from "node:fs";

for (const path of process.argv.slice(2)) {
  writeFileSync(path, readFileSync(path, "utf8").replace(/\bvar\b(?=\s+[\w$])/g, "let"));
}
