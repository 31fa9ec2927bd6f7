import Anser from "anser";
import type { CSSProperties } from "react";
import { Clipped } from "./text";

/** The terminal's eight colours, as theme colours that stay readable in light and dark. */
const NAMED = ["muted", "bad", "good", "warn", "accent", "violet", "teal", "ink"].map((name) => `var(--color-${name})`);
const NAMES = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

function paletteColour(index: number) {
  if (index >= 232) return "var(--color-muted)";
  const levels = [36, 6, 1].map((step) => (Math.floor((index - 16) / step) % 6) * 51);
  return readable(levels.join(","));
}

/** Keeps an exact colour's hue, and draws it towards the text colour. */
const readable = (rgb: string) => `color-mix(in oklab, rgb(${rgb}) 55%, var(--color-ink))`;

function colour(name: string | null, exact: string) {
  if (!name) return undefined;
  if (name === "ansi-truecolor") return readable(exact);
  const last = name.slice(name.lastIndexOf("-") + 1);
  return name.startsWith("ansi-palette") ? paletteColour(Number(last)) : NAMED[NAMES.indexOf(last)];
}

function style({ fg, fg_truecolor, bg, bg_truecolor, decorations }: Anser.AnserJsonEntry): CSSProperties {
  const ground = colour(bg, bg_truecolor);
  return {
    color: decorations.includes("dim") ? "var(--color-muted)" : colour(fg, fg_truecolor),
    backgroundColor: ground && `color-mix(in oklab, ${ground} 16%, transparent)`,
    fontWeight: decorations.includes("bold") ? 700 : undefined,
    fontStyle: decorations.includes("italic") ? "italic" : undefined,
    textDecoration: decorations.includes("underline") ? "underline" : undefined,
  };
}

/** A progress bar redraws its line after a carriage return; the last drawing is the one to show. */
const settled = (line: string) => line.split("\r").findLast(Boolean) ?? "";

function spans(text: string) {
  const parts = Anser.ansiToJson(text.split("\n").map(settled).join("\n"), { use_classes: true, remove_empty: true });
  return (
    <div className="log">
      {parts.map((part, index) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: the parts of a text have no identity but their place
        <span key={index} style={style(part)}>
          {part.content}
        </span>
      ))}
    </div>
  );
}

/** A terminal's output, in colour. */
export function Ansi({ text }: { text: string }) {
  return <Clipped text={text}>{spans}</Clipped>;
}
