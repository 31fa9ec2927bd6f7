import clsx from "clsx";
import { ArrowLeft, Coins, FileDiff, FolderGit2, GitBranch, Timer } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { mayOperate } from "../api/access";
import type { Goal } from "../api/schema";
import { t } from "../i18n";
import { isFinished } from "../model/events";
import { baseName, dotted, formatCount, formatMoney, formatUsage } from "../model/format";
import { useCommands } from "../shell/commands";
import { accept, goalCommands, isDeliverable } from "../steer/goal-commands";
import { Button } from "../ui/button";
import { useTitle } from "../ui/layout";
import { Menu } from "../ui/menu";
import { OutcomeBadges, StatusBadge } from "../ui/status";
import { Elapsed } from "../ui/time";
import { goalLink } from "./selection";

export function GoalHeader({ goal, part }: { goal: Goal; part?: string }) {
  const commands = goalCommands(goal);
  const acceptance = accept(goal);
  const usage = formatUsage(goal.usage);
  useTitle(goal.title);
  useCommands("goal", commands);
  return (
    <header className="flex shrink-0 flex-wrap items-start gap-2 border-b sm:items-center px-4 py-2.5">
      <div className="min-w-0 flex-1 space-y-1">
        <div className="flex flex-wrap items-center gap-x-2 gap-y-1" data-goal-status={goal.status}>
          <h1 className="max-w-full truncate text-[15px] font-semibold">{goal.title}</h1>
          <StatusBadge status={goal.status} />
          <OutcomeBadges goal={goal} />
        </div>
        <div className="flex flex-wrap gap-x-4 gap-y-0.5 text-xs text-muted">
          <Fact title={goal.repo}>
            <FolderGit2 />
            {baseName(goal.repo)}
          </Fact>
          {goal.branch && (
            <Fact title={t("Branch")} className="max-sm:hidden">
              <GitBranch />
              <span className="truncate select-all">{goal.branch}</span>
              {goal.target && <span className="shrink-0">→ {goal.target}</span>}
            </Fact>
          )}
          <Fact title={t("Time")}>
            <Timer />
            <Elapsed from={goal.created_at} to={isFinished(goal.status) ? goal.finished_at : null} />
          </Fact>
          {usage && (
            <Fact title={budget(goal)}>
              <Coins />
              {usage}
            </Fact>
          )}
        </div>
      </div>
      <div className="flex items-center gap-2 empty:hidden max-sm:order-last max-sm:w-full">
        {part ? (
          <Link href={goalLink(goal.id)} className="button">
            <ArrowLeft />
            {t("Back to the run")}
          </Link>
        ) : (
          goal.branch && (
            <Link href={`${goalLink(goal.id)}/review`} className="button">
              <FileDiff />
              {t("Review changes")}
            </Link>
          )
        )}
        {mayOperate() && isDeliverable(goal) && (
          <Button look="primary" icon={acceptance.icon} onClick={acceptance.run}>
            {acceptance.label}
          </Button>
        )}
      </div>
      <Menu label={t("Goal actions")} commands={commands} />
    </header>
  );
}

function budget({ budget: { usd, tokens, tasks } }: Goal) {
  const limits = dotted(
    usd != null && formatMoney(usd),
    tokens != null && t("{{amount}} tokens", { amount: formatCount(tokens) }),
    tasks != null && t("{{amount}} tasks", { amount: tasks }),
  );
  return limits && t("Budget: {{limits}}", { limits });
}

function Fact({ title, className, children }: { title: string; className?: string; children: ReactNode }) {
  return (
    <span title={title} className={clsx("inline-flex min-w-0 items-center gap-1.5 [&>svg]:size-3.5", className)}>
      {children}
    </span>
  );
}
