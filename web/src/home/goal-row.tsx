import { Link } from "wouter";
import type { GoalHead } from "../api/schema";
import { goalLink } from "../goal/selection";
import { t, word } from "../i18n";
import { isFinished } from "../model/events";
import { baseName, dotted, formatCost } from "../model/format";
import { Badge, GoalIcon, OutcomeBadges, Progress } from "../ui/status";
import { Ago } from "../ui/time";

export function GoalRow({
  goal,
  href = goalLink(goal.id),
  action,
}: {
  goal: GoalHead;
  href?: string;
  action?: string;
}) {
  return (
    <Link href={href} data-goal={goal.id} className="row">
      <GoalIcon goal={goal} />
      <span className="min-w-0 flex-1">
        <span className="block truncate font-medium">{goal.title}</span>
        <span className="block truncate text-xs text-muted">
          {dotted(baseName(goal.repo), word(goal.status), formatCost(goal.usage))} ·{" "}
          <Ago at={goal.finished_at ?? goal.created_at} />
        </span>
      </span>
      {goal.need_count > 0 && <Badge tone="warn">{t("Needs you")}</Badge>}
      <span className="flex items-center gap-2 max-sm:hidden">
        <OutcomeBadges goal={goal} />
        {!isFinished(goal.status) && goal.subtask_count > 0 && (
          <Progress label={t("Subtasks done")} done={goal.done_count} total={goal.subtask_count} />
        )}
      </span>
      {action && <span className="button">{action}</span>}
    </Link>
  );
}
