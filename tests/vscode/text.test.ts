import assert from "node:assert/strict";
import { test } from "node:test";
import { escapeLabel, escapeMarkdown, formatCodeBlock, truncateLines } from "../../client/vscode/src/text.ts";

test("escapeLabel_separates_links_and_icons", () => {
  assert.equal(escapeLabel("[a](command:b) $(zap) f(x)"), "[a]\u2060(command:b) $\u2060(zap) f(x)");
});

test("escapeMarkdown_escapes_punctuation_and_keeps_lines", () => {
  assert.equal(escapeMarkdown("<b> http://a.b\n  *c*"), "\\<b\\> http\\:\\/\\/a\\.b  \n&nbsp;&nbsp;\\*c\\*");
});

test("formatCodeBlock_outgrows_fences_in_code", () => {
  assert.equal(formatCodeBlock("````", "diff"), "`````diff\n````\n`````");
});

test("truncateLines_counts_omitted_lines", () => {
  assert.deepEqual(truncateLines(["a", "b", "c"], 1), ["a", "and 2 more"]);
  assert.deepEqual(truncateLines(["a"], 1), ["a"]);
});
