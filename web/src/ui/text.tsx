import Anser from "anser";
import { lazy, type ReactNode, Suspense, useState } from "react";
import { t } from "../i18n";
import { formatCount } from "../model/format";
import { Button } from "./button";

const Markdown = lazy(() => import("./markdown"));

/** More than one read of a pipe, so that a plain log is not broken up. */
const CLIP = 70_000;

/** The text without its terminal codes. */
export const plain = (text: string) => (text.includes("\u001b") ? Anser.ansiToText(text) : text);

/** Draws the start of a very long text, and the rest on request. */
export function Clipped({ text, children }: { text: string; children: (shown: string) => ReactNode }) {
  const [whole, setWhole] = useState(false);
  if (whole || text.length <= CLIP) return children(text);
  return (
    <>
      {children(text.slice(0, CLIP))}
      <Button className="my-2 font-sans" onClick={() => setWhole(true)}>
        {t("Show {{amount}} more characters", { amount: formatCount(text.length - CLIP) })}
      </Button>
    </>
  );
}

/** Markdown from an agent or a person. It is plain text until the renderer has loaded. */
export function Prose({ text }: { text: string }) {
  return (
    <Clipped text={plain(text)}>
      {(shown) => (
        <Suspense fallback={<p className="markdown whitespace-pre-wrap">{shown}</p>}>
          <Markdown text={shown} />
        </Suspense>
      )}
    </Clipped>
  );
}
