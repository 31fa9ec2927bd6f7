import { useQuery } from "@tanstack/react-query";
import { Dot } from "lucide-react";
import { useMemo } from "react";
import { Link } from "wouter";
import { historyQuery } from "../api/queries";
import type { Event, Goal } from "../api/schema";
import { t, word } from "../i18n";
import { dotted, formatClock, formatMoment } from "../model/format";
import { Rows } from "../ui/rows";
import { Loaded } from "../ui/states";
import { type Status, StatusIcon } from "../ui/status";
import { useSelection } from "./selection";

interface Line {
  text: string;
  status?: Status;
  target?: { subtask?: string; task?: string };
}

/** One line about an event. */
export function lineFor(event: Event, titles: Map<string, string>): Line {
  switch (event.type) {
    case "goal":
      return { text: dotted(t("Goal"), word(event.head.status)), status: event.head.status };
    case "plan":
      return { text: t("Plan, version {{n}}", { n: event.plan_version }) };
    case "subtask": {
      const { status, verdict, waiting_for, task } = event.state;
      return {
        text: dotted(
          titles.get(event.key) ?? event.key,
          word(status),
          verdict && word(verdict),
          waiting_for && t("waits for {{what}}", { what: waiting_for }),
        ),
        status,
        target: titles.has(event.key) ? { subtask: event.key, task: task ?? undefined } : undefined,
      };
    }
    case "task":
      return { text: dotted(word(event.kind), word(event.status)), status: event.status, target: { task: event.id } };
    case "need":
      return { text: dotted(word(event.need.kind), event.need.closed_at ? t("Settled") : event.need.message) };
    case "message":
      return { text: `${event.message.person ?? t("Coordinator")}: ${event.message.text}` };
    case "action":
      return { text: `${event.by}: ${event.text}` };
    case "changed":
      return { text: event.resource };
  }
}

export const titlesOf = (goal: Goal) => new Map(goal.subtasks.map(({ key, title }) => [key, title]));

/** A goal event is also sent for changes that its line would not show. */
function withoutRepeats(events: Event[]) {
  let status: string | undefined;
  return events.filter((event) => {
    if (event.type !== "goal") return true;
    const changed = event.head.status !== status;
    status = event.head.status;
    return changed;
  });
}

/** The goal's record, newest first. */
export function Activity({ goal }: { goal: Goal }) {
  const { link } = useSelection(goal.id);
  const history = useQuery(historyQuery(goal.id));
  const events = useMemo(() => withoutRepeats(history.data ?? []).reverse(), [history.data]);
  const titles = titlesOf(goal);
  return (
    <Loaded query={history}>
      {() => (
        <Rows label={t("Activity")} items={events} height={30}>
          {(event) => {
            const { text, status, target } = lineFor(event, titles);
            return (
              <div className="flex h-full items-center gap-2.5 px-2.5 [&>svg]:animate-none" title={text}>
                <time title={formatMoment(event.at)} className="text-xs text-muted tabular-nums">
                  {formatClock(event.at)}
                </time>
                {status ? <StatusIcon status={status} /> : <Dot className="text-muted" />}
                {target ? (
                  <Link href={link(target)} className="truncate hover:underline">
                    {text}
                  </Link>
                ) : (
                  <span className="truncate">{text}</span>
                )}
              </div>
            );
          }}
        </Rows>
      )}
    </Loaded>
  );
}
