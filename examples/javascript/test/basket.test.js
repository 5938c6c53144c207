import assert from "node:assert/strict";
import { test } from "node:test";

import { label } from "../src/label.js";
import { shipping } from "../src/shipping.js";
import { total } from "../src/total.js";

test("prices add up", () => assert.equal(total([2, 3]), 5));
test("several items are plural", () => assert.equal(label("pear", 2), "2 pears"));
test("a large order ships free", () => assert.equal(shipping(80), 0));
