import { useQuery } from "@tanstack/react-query";
import { History, Pause, Play, X } from "lucide-react";
import { lazy, useEffect, useMemo, useState } from "react";
import { historyQuery } from "../api/queries";
import type { Event, Goal } from "../api/schema";
import { t } from "../i18n";
import { isDone, replay } from "../model/events";
import { formatClock } from "../model/format";
import { toTree } from "../model/tree";
import { Button, IconButton } from "../ui/button";
import { useKeys } from "../ui/keys";
import { Loaded } from "../ui/states";
import { Progress } from "../ui/status";
import { Tabs } from "../ui/tabs";
import { lineFor, titlesOf } from "./activity";
import { useSelection } from "./selection";
import { Timeline } from "./timeline";
import { Tree } from "./tree";

const Graph = lazy(() => import("./graph"));

/** The plan as a tree, a graph or a timeline: as it is now, or as it stood at an earlier event. */
export function PlanPane({ goal }: { goal: Goal }) {
  const selection = useSelection(goal.id);
  const [position, setPosition] = useState<number | null>(null);
  const replaying = position !== null;
  const history = useQuery({ ...historyQuery(goal.id), enabled: replaying });
  const past = useMemo(
    () => (replaying ? history.data?.slice(0, position + 1) : undefined),
    [replaying, history.data, position],
  );
  const subtasks = useMemo(() => (past ? replay(goal.subtasks, past) : goal.subtasks), [goal.subtasks, past]);
  const rows = useMemo(() => toTree(subtasks), [subtasks]);
  const current = rows.findIndex(({ subtask }) => subtask.key === selection.subtask);
  const done = subtasks.filter(isDone).length;

  const step = (by: number) => {
    const next = rows[current + by];
    if (next) selection.adjust({ subtask: next.subtask.key, task: undefined });
  };
  const show = (view: string) => selection.adjust({ view });
  useKeys({
    j: () => step(1),
    k: () => step(-1),
    1: () => show("tree"),
    2: () => show("graph"),
    3: () => show("timeline"),
  });

  return (
    <>
      <Tabs
        label={t("Plan")}
        value={selection.view}
        onChange={show}
        tabs={[
          { id: "tree", label: t("Tree"), content: <Tree goal={goal} rows={rows} current={current} /> },
          { id: "graph", label: t("Graph"), content: <Graph goal={goal} subtasks={subtasks} /> },
          {
            id: "timeline",
            label: t("Timeline"),
            content: <Timeline goal={goal} rows={rows} current={current} until={past?.at(-1)?.at} />,
          },
        ]}
        aside={
          <div className="flex items-center gap-2">
            <Progress label={t("Subtasks done")} done={done} total={subtasks.length} />
            <Button look="quiet" icon={replaying ? X : History} onClick={() => setPosition(replaying ? null : 0)}>
              <span className="max-sm:sr-only">{replaying ? t("End replay") : t("Replay")}</span>
            </Button>
          </div>
        }
      />
      {replaying && (
        <div className="shrink-0 border-t bg-sunken">
          <Loaded query={history}>
            {(events) => <Slider goal={goal} events={events} position={position} onMove={setPosition} />}
          </Loaded>
        </div>
      )}
    </>
  );
}

const PLAY_STEP_MS = 250;
/** However long the run, playing it takes at most this many steps. */
const PLAY_STEPS = 120;

function Slider(props: { goal: Goal; events: Event[]; position: number; onMove: (position: number) => void }) {
  const { goal, events, position, onMove } = props;
  const [wantsPlay, setWantsPlay] = useState(false);
  const last = events.length - 1;
  const playing = wantsPlay && position < last;
  const event = events[position];
  const text = event && lineFor(event, titlesOf(goal)).text;

  useEffect(() => {
    if (!playing) return;
    const timer = setTimeout(onMove, PLAY_STEP_MS, Math.min(last, position + Math.ceil(last / PLAY_STEPS)));
    return () => clearTimeout(timer);
  }, [playing, position, last, onMove]);

  function toggle() {
    if (position >= last) onMove(0);
    setWantsPlay(!playing);
  }

  return (
    <div className="flex items-center gap-2 py-2 pr-4 pl-2">
      <IconButton label={playing ? t("Pause") : t("Play")} icon={playing ? Pause : Play} onClick={toggle} />
      <div className="min-w-0 flex-1">
        <input
          type="range"
          aria-label={t("Replay")}
          aria-valuetext={text}
          className="block h-6 w-full"
          max={last}
          value={position}
          onChange={(change) => {
            setWantsPlay(false);
            onMove(change.target.valueAsNumber);
          }}
        />
        <p className="flex gap-2 text-xs text-muted tabular-nums">
          {event && formatClock(event.at)}
          <span className="truncate text-ink">{text}</span>
        </p>
      </div>
    </div>
  );
}
