import { type HunkData, markEdits, tokenize } from "react-diff-view";
import { refractor } from "refractor";
import jsx from "refractor/jsx";
import toml from "refractor/toml";
import tsx from "refractor/tsx";

for (const grammar of [jsx, toml, tsx]) refractor.register(grammar);

/** Extensions that the highlighter does not know as a language's name. */
const LANGUAGES: Record<string, string> = { rs: "rust", mjs: "js", cjs: "js", h: "c", cc: "cpp", hpp: "cpp" };

/** The diff view was written for a release of refractor that returned the root's children. */
const highlighter = {
  highlight: (code: string, language: string) => refractor.highlight(code, language).children,
} as unknown as typeof refractor;

/** Syntax colours, and marks on the words that changed within a line. */
export function highlight(path: string, hunks: HunkData[]) {
  const extension = path.slice(path.lastIndexOf(".") + 1).toLowerCase();
  const language = LANGUAGES[extension] ?? extension;
  const enhancers = [markEdits(hunks, { type: "block" })];
  return refractor.listLanguages().includes(language)
    ? tokenize(hunks, { enhancers, highlight: true, refractor: highlighter, language })
    : tokenize(hunks, { enhancers });
}
