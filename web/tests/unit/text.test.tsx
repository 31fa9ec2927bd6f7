import { renderToStaticMarkup } from "react-dom/server";
import { expect, test } from "vitest";
import zh from "../../src/i18n/zh";
import { Ansi } from "../../src/ui/ansi";

test("terminal output keeps its colours and last redraw, and stays text", () => {
  const html = renderToStaticMarkup(<Ansi text={"10%\r100%\r\n\u001b[1;32mok\u001b[0m <img src=x>\u001b[2K"} />);
  expect(html).toContain('<span style="color:var(--color-good);font-weight:700">ok</span>');
  expect(html.replace(/<[^>]*>/g, "")).toBe("100%\nok &lt;img src=x&gt;");
});

test("each Chinese phrase has the same blanks as its English", () => {
  const blanks = (text: string) => text.match(/{{\w+}}/g)?.sort();
  for (const [english, chinese] of Object.entries(zh)) expect(blanks(chinese), english).toEqual(blanks(english));
});
