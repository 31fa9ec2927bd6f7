import { useQueries, useQuery } from "@tanstack/react-query";
import { X } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { subtaskQuery, taskQuery, tasksQuery } from "../api/queries";
import type { Goal, Subtask, Task } from "../api/schema";
import { GoalNeed } from "../goal/needs";
import { useSelection } from "../goal/selection";
import { byKey, situation, Worker } from "../goal/tree";
import { t, word } from "../i18n";
import { dotted, formatUsage } from "../model/format";
import { judgesOf, verdictsOn } from "../model/verdicts";
import { useCommands } from "../shell/commands";
import { subtaskCommands } from "../steer/subtask-commands";
import { Scroller, useNarrow } from "../ui/layout";
import { Menu } from "../ui/menu";
import { Loaded } from "../ui/states";
import { type Status, StatusBadge, StatusIcon } from "../ui/status";
import { Elapsed } from "../ui/time";
import { Attempt } from "./attempt";
import { Spec } from "./spec";

const isAttempt = ({ kind }: Task) => kind === "execute" || kind === "verify";

function Heading(props: { goal: Goal; title: string; status: Status; menu?: ReactNode }) {
  const { link, subtask } = useSelection(props.goal.id);
  const back = link({ tab: useNarrow() && subtask ? "plan" : undefined });
  return (
    <div className="flex h-10 shrink-0 items-center gap-2 pr-2 pl-4">
      <h2 className="truncate font-semibold">{props.title}</h2>
      <StatusBadge status={props.status} />
      <span className="flex-1" />
      {props.menu}
      <Link href={back} aria-label={t("Close")} title={t("Close")} className="button button-quiet">
        <X />
      </Link>
    </div>
  );
}

function Facts({ task }: { task: Task }) {
  const { route } = task;
  return (
    <p className="px-4 pb-1 text-xs text-muted" title={route?.reason}>
      {dotted(task.role, route?.runtime, route?.model, route?.effort, formatUsage(task.usage), task.waiting_for) ||
        t("command")}
      {task.started_at && " · "}
      <Elapsed from={task.started_at} to={task.finished_at} />
    </p>
  );
}

/** A task that belongs to no subtask, such as planning or the final gates. */
export function TaskPanel({ goal, id }: { goal: Goal; id: string }) {
  return (
    <Loaded query={useQuery(taskQuery(goal.id, id))}>
      {(task) => (
        <>
          <Heading goal={goal} title={word(task.kind)} status={task.status} />
          <Facts task={task} />
          <Attempt goal={goal} task={task} checks={task.checks} />
        </>
      )}
    </Loaded>
  );
}

export function SubtaskPanel({ goal, subtask }: { goal: Goal; subtask: Subtask }) {
  const selection = useSelection(goal.id);
  const query = useQuery(tasksQuery(goal.id, subtask.key));
  // Events carry a subtask's state, but not its checks or denials.
  const detail = useQuery(subtaskQuery(goal.id, subtask.key)).data ?? subtask;
  const commands = subtaskCommands(goal, subtask);
  useCommands("subtask", commands);
  const tasks = query.data?.filter((task) => task.started_at) ?? [];
  // The coordinator's decisions and merges are listed too, but the work itself is what opens.
  const newest = tasks.findLast(isAttempt) ?? tasks.at(-1);
  const task = tasks.find(({ id }) => id === selection.task) ?? newest;
  const latest = task === newest;
  const note = situation(subtask, byKey(goal.subtasks));
  const judges = useQueries({ queries: judgesOf(subtask, goal.subtasks).map((key) => tasksQuery(goal.id, key)) });
  const verifications = judges.flatMap((judge) => judge.data ?? []);
  const checksOf = (each: Task) => [
    ...each.checks,
    ...verdictsOn(each, tasks.filter(isAttempt), verifications, subtask, goal.subtasks),
    ...(each === newest ? detail.checks.filter(({ source }) => source === "review") : []),
  ];
  const needs = goal.needs.filter((need) => need.subtask === subtask.key);
  return (
    <>
      <Heading
        goal={goal}
        title={subtask.title}
        status={subtask.status}
        menu={<Menu label={t("Subtask actions")} commands={commands} />}
      />
      {task ? (
        <Facts task={task} />
      ) : (
        <p className="border-b px-4 pb-2.5 text-xs text-muted">
          <Worker repo={goal.repo} subtask={subtask} />
        </p>
      )}
      {note && needs.length === 0 && <p className="px-4 py-1 text-xs text-muted first-letter:uppercase">{note}</p>}
      {tasks.length > 1 && (
        <nav aria-label={t("Attempts")} className="flex max-h-24 shrink-0 flex-wrap gap-1.5 overflow-auto px-4 py-1.5">
          {tasks.map((each, index) => (
            <Link
              key={each.id}
              replace
              href={selection.link({ subtask: subtask.key, task: each.id, tab: selection.tab })}
              aria-current={each === task}
              className="button min-h-6.5 px-2 text-xs aria-[current=true]:border-accent [&>svg]:size-3.5"
            >
              <StatusIcon
                status={checksOf(each).some((check) => check.outcome === "reject") ? "reject" : each.status}
              />
              {attemptLabel(each, tasks.slice(0, index))}
            </Link>
          ))}
        </nav>
      )}
      {needs.length > 0 && (
        <div className="max-h-1/2 shrink-0 space-y-2 overflow-auto px-4 py-2">
          {needs.map((need) => (
            <GoalNeed key={need.id} goal={goal} need={need} />
          ))}
        </div>
      )}
      <Loaded query={query}>
        {() =>
          task ? (
            <Attempt
              key={task.id}
              goal={goal}
              task={task}
              subtask={latest ? { ...detail, error: subtask.error } : undefined}
              checks={checksOf(task)}
            />
          ) : (
            <Scroller label={t("Objective")}>
              <div className="p-4">
                <Spec spec={subtask.plan} />
              </div>
            </Scroller>
          )
        }
      </Loaded>
    </>
  );
}

/** One attempt can take several tasks: after a question, a message or a restart, and in a race. */
function attemptLabel(task: Task, earlier: Task[]) {
  if (!isAttempt(task)) return word(task.kind);
  const part = earlier.filter(({ attempt, kind }) => attempt === task.attempt && kind === task.kind).length;
  return t("Attempt {{n}}", { n: part ? `${task.attempt}.${part + 1}` : task.attempt });
}
