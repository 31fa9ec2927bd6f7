import { useQuery } from "@tanstack/react-query";
import clsx from "clsx";
import { lazy } from "react";
import { Redirect, useSearch } from "wouter";
import { goalQuery } from "../api/queries";
import type { Goal } from "../api/schema";
import { t } from "../i18n";
import { SubtaskPanel, TaskPanel } from "../task/panel";
import { useKeys } from "../ui/keys";
import { useNarrow } from "../ui/layout";
import { Boundary, Loaded } from "../ui/states";
import { Tabs } from "../ui/tabs";
import { Activity } from "./activity";
import { GoalHeader } from "./header";
import { Overview } from "./overview";
import { PlanPane } from "./plan-pane";
import { useSelection } from "./selection";

const Review = lazy(() => import("../review/page"));
const PlanEditor = lazy(() => import("../plan/editor"));

export default function GoalPage({ id, part }: { id: string; part?: string }) {
  const search = useSearch();
  const query = useQuery(goalQuery(id));
  // Events name a goal by its whole id, and the address may hold a prefix.
  if (query.data && query.data.id !== id) {
    return <Redirect replace to={`/goals/${query.data.id}${part ? `/${part}` : ""}${search && `?${search}`}`} />;
  }
  return (
    <Loaded query={query}>
      {(goal) => (
        <>
          <GoalHeader goal={goal} part={part} />
          <Boundary key={part}>
            {part === "review" ? (
              <Review goal={goal} />
            ) : part === "plan" ? (
              <PlanEditor goal={goal} />
            ) : (
              <Run goal={goal} />
            )}
          </Boundary>
        </>
      )}
    </Loaded>
  );
}

/** The plan on the left; on the right the overview, or what was picked. On a narrow screen the plan is a tab. */
function Run({ goal }: { goal: Goal }) {
  const selection = useSelection(goal.id);
  const narrow = useNarrow();
  const subtask = goal.subtasks.find(({ key }) => key === selection.subtask);
  const picked = subtask || selection.task;
  const plan = goal.subtasks.length > 0 && (
    <section aria-label={t("Plan")} className="flex h-full min-w-0 flex-col lg:border-r">
      <PlanPane goal={goal} />
    </section>
  );
  const roomy = !picked && (selection.view === "graph" || selection.view === "timeline");
  const watching = selection.view || (goal.status === "running" && goal.needs.length === 0);
  useKeys({ Escape: () => picked && selection.open({}) });
  return (
    <div
      className={clsx(
        "grid min-h-0 flex-1 grid-cols-1 grid-rows-1",
        plan && (roomy ? "lg:grid-cols-[3fr_2fr]" : "lg:grid-cols-[9fr_11fr]"),
      )}
    >
      {!narrow && plan}
      <div className="flex min-w-0 flex-col">
        {subtask ? (
          <SubtaskPanel key={subtask.key} goal={goal} subtask={subtask} />
        ) : selection.task ? (
          <TaskPanel key={selection.task} goal={goal} id={selection.task} />
        ) : (
          <Tabs
            label={t("Goal")}
            value={selection.tab ?? (watching ? "plan" : "overview")}
            onChange={(tab) => selection.adjust({ tab })}
            tabs={[
              { id: "overview", label: t("Overview"), content: <Overview goal={goal} /> },
              ...(narrow && plan ? [{ id: "plan", label: t("Plan"), content: plan }] : []),
              { id: "activity", label: t("Activity"), content: <Activity goal={goal} /> },
            ]}
          />
        )}
      </div>
    </div>
  );
}
