import { useQuery } from "@tanstack/react-query";
import clsx from "clsx";
import { ChartNoAxesGantt } from "lucide-react";
import { useMemo } from "react";
import { Link } from "wouter";
import { tasksQuery } from "../api/queries";
import type { Goal, Task } from "../api/schema";
import { t, word } from "../i18n";
import { isOpen } from "../model/events";
import { dotted, formatDuration } from "../model/format";
import { type Branch, criticalPath } from "../model/tree";
import { Rows } from "../ui/rows";
import { Empty, Loaded } from "../ui/states";
import { StatusIcon } from "../ui/status";
import { useNow } from "../ui/time";
import { useSelection } from "./selection";

interface Props {
  goal: Goal;
  rows: Branch[];
  current: number;
  /** In a replay, the moment that is shown. */
  until?: number;
}

const COLUMNS = "grid grid-cols-[minmax(7rem,36%)_1fr] items-center gap-3";
const COLOURS = { critical: "bg-accent", other: "bg-muted/45", lost: "bg-[#dd9a26]" };

export function Timeline(props: Props) {
  return <Loaded query={useQuery(tasksQuery(props.goal.id))}>{(tasks) => <Chart {...props} tasks={tasks} />}</Loaded>;
}

function Chart({ goal, rows, current, until, tasks }: Props & { tasks: Task[] }) {
  const { link, subtask: picked } = useSelection(goal.id);
  const runs = useMemo(
    () => tasks.flatMap((task) => (task.subtask && task.started_at ? [{ ...task, started_at: task.started_at }] : [])),
    [tasks],
  );
  const bySubtask = useMemo(() => Map.groupBy(runs, (task) => task.subtask), [runs]);
  const critical = useMemo(() => criticalPath(rows.map(({ subtask }) => subtask)), [rows]);
  const now = useNow(runs.some((task) => isOpen(task.status)) && 1000);
  if (runs.length === 0) return <Empty icon={ChartNoAxesGantt} title={t("No subtask has started yet")} />;

  const start = runs.reduce((first, task) => Math.min(first, task.started_at), Number.POSITIVE_INFINITY);
  const span = runs.reduce((last, task) => Math.max(last, task.finished_at ?? now), start + 1) - start;
  const share = (ms: number) => `${(100 * ms) / span}%`;
  const shown = until ?? Number.POSITIVE_INFINITY;

  return (
    <div className="flex h-full flex-col">
      <div className={clsx(COLUMNS, "h-8 shrink-0 border-b px-4 text-xs text-muted tabular-nums")}>
        <span />
        <span className="flex justify-between">
          <span>0</span>
          <span>{formatDuration(span / 2)}</span>
          <span>{formatDuration(span)}</span>
        </span>
      </div>
      <Rows label={t("Timeline")} items={rows} height={34} current={current}>
        {({ subtask }) => (
          <Link
            href={link({ subtask: subtask.key })}
            aria-current={subtask.key === picked}
            className={clsx(COLUMNS, "h-full rounded-md px-2.5 hover:bg-hover/60 aria-[current=true]:bg-hover")}
          >
            <span className="flex min-w-0 items-center gap-2">
              <StatusIcon status={subtask.status} />
              <span className={clsx("truncate", critical.has(subtask.key) ? "font-medium" : "text-muted")}>
                {subtask.title}
              </span>
              {critical.has(subtask.key) && <span className="sr-only">{t("Critical path")}</span>}
            </span>
            <span className="relative h-full border-x">
              {bySubtask.get(subtask.key)?.map((task, _, all) => {
                const length = Math.min(task.finished_at ?? now, shown) - task.started_at;
                if (length < 0) return null;
                const lost = task.status === "failed" || task.attempt < (all.at(-1)?.attempt ?? 0);
                return (
                  <span
                    key={task.id}
                    title={dotted(t("Attempt {{n}}", { n: task.attempt }), word(task.status), formatDuration(length))}
                    className={clsx(
                      "absolute top-2.5 h-3.5 min-w-1 rounded-sm",
                      COLOURS[lost ? "lost" : critical.has(subtask.key) ? "critical" : "other"],
                    )}
                    style={{ left: share(task.started_at - start), width: share(length) }}
                  />
                );
              })}
            </span>
          </Link>
        )}
      </Rows>
      <div className="flex shrink-0 flex-wrap gap-x-4 border-t px-4 py-2 text-xs text-muted">
        <Key colour={COLOURS.critical} label={t("Critical path")} />
        <Key colour={COLOURS.other} label={t("Other work")} />
        <Key colour={COLOURS.lost} label={t("Failed or reworked")} />
      </div>
    </div>
  );
}

function Key({ colour, label }: { colour: string; label: string }) {
  return (
    <span className="flex items-center gap-1.5">
      <span className={clsx("size-2.5 rounded-sm", colour)} />
      {label}
    </span>
  );
}
