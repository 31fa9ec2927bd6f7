import clsx from "clsx";
import { Info } from "lucide-react";
import { memo, type ReactNode } from "react";
import type { Entry } from "../api/schema";
import { t } from "../i18n";
import { formatUsage } from "../model/format";
import { Ansi } from "../ui/ansi";
import { Fold } from "../ui/layout";
import { Prose, plain } from "../ui/text";

const GIST_CHARS = 300;

const firstLine = (text: string) => plain(text.trimStart().slice(0, GIST_CHARS).split("\n", 1)[0] ?? "");

/** The argument of a tool call that says most about it. */
function gist(input: unknown) {
  if (typeof input === "string") return firstLine(input);
  const fields: Record<string, unknown> = Object(input);
  const telling = ["command", "cmd", "file_path", "path", "pattern", "query", "url"].map((name) => fields[name]);
  const value = [...telling, ...Object.values(fields)].find((each) => typeof each === "string" || Array.isArray(each));
  return firstLine(
    Array.isArray(value)
      ? value.filter((each) => typeof each === "string").join(" ")
      : (value ?? JSON.stringify(input) ?? ""),
  );
}

/** A tool's arguments, with texts as they are and not as JSON strings. */
function toolInput(input: unknown) {
  const show = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  if (!(input instanceof Object) || Array.isArray(input)) return show(input) ?? "";
  return Object.entries(input)
    .map(([name, value]) => `\u001b[2m${name}:\u001b[0m ${show(value)}`)
    .join("\n");
}

/** Some runtimes give the structured reply as their last words. */
function structured(text: string): unknown {
  try {
    return text.startsWith("{") && JSON.parse(text);
  } catch {
    return false;
  }
}

export const EntryRow = memo(function EntryRow({ entry, unfolded }: { entry: Entry; unfolded: Set<number> }) {
  const fold = (label: ReactNode, preview: string, body: () => ReactNode) => (
    <Fold
      open={unfolded.has(entry.n)}
      onToggle={(open) => (open ? unfolded.add(entry.n) : unfolded.delete(entry.n))}
      className="-mx-1 rounded px-1 text-xs hover:bg-hover/60"
      summary={
        <>
          <span className="shrink-0 font-medium">{label}</span>
          <span className="truncate font-mono text-muted">{preview}</span>
        </>
      }
    >
      <div className="py-1 pl-5.5">
        <div className="well">{body()}</div>
      </div>
    </Fold>
  );
  switch (entry.type) {
    case "text": {
      const reply = structured(entry.text);
      if (reply) return fold(t("Reply"), gist(reply), () => <Ansi text={toolInput(reply)} />);
      return (
        <div className="py-2">
          <Prose text={entry.text} />
        </div>
      );
    }
    case "output":
      return (
        <div className={clsx(entry.stderr && "-ml-2 border-l-2 border-warn/50 pl-1.5")}>
          <Ansi text={entry.text} />
        </div>
      );
    case "contract":
      return fold(t("Contract"), "", () => <Ansi text={entry.text} />);
    case "reasoning":
      return fold(t("Reasoning"), firstLine(entry.text), () => <Prose text={entry.text} />);
    case "tool_call":
      return fold(<span className="text-accent">{entry.name}</span>, gist(entry.input), () => (
        <Ansi text={toolInput(entry.input)} />
      ));
    case "tool_result": {
      const label = entry.is_error ? (
        <span className="text-bad">{t("Error")}</span>
      ) : (
        <span className="text-muted">{t("Result")}</span>
      );
      return (
        <div className="pl-5.5">
          {fold(label, firstLine(entry.text), () => (
            <Ansi text={entry.text} />
          ))}
        </div>
      );
    }
    case "notice":
      return (
        <p className="flex gap-2 py-1 text-xs whitespace-pre-wrap text-muted wrap-anywhere">
          <Info className="mt-px size-3.5" />
          {entry.text}
        </p>
      );
    case "usage":
      return <p className="text-right text-[11px] leading-4 text-muted tabular-nums">{formatUsage(entry.usage)}</p>;
  }
});
