import { useMutation } from "@tanstack/react-query";
import { Check, Pencil, Undo2 } from "lucide-react";
import { Link } from "wouter";
import type { Goal, Need } from "../api/schema";
import { t } from "../i18n";
import { act } from "../steer/act";
import { asked } from "../steer/goal-commands";
import { AnswerForm, NeedCard } from "../steer/need";
import { handBack } from "../steer/subtask-commands";
import { Button } from "../ui/button";
import { TextArea } from "../ui/form";
import { Callout, Refusal } from "../ui/states";
import { goalLink } from "./selection";

/** A need on its goal's page, where the plan is at hand. */
export function GoalNeed({ goal, need }: { goal: Goal; need: Need }) {
  const subtask = goal.subtasks.find(({ key }) => key === need.subtask);
  const about = subtask && <Link href={goalLink(goal.id, { subtask: subtask.key })}>{subtask.title}</Link>;
  return (
    <NeedCard need={need} about={about}>
      {need.kind === "approval" ? (
        <Approval goal={goal} revisable={need.options.includes("revise")} />
      ) : need.kind === "takeover" && subtask ? (
        <Button onClick={handBack(goal, subtask.key).run}>{t("Hand back")}</Button>
      ) : (
        <AnswerForm need={need} />
      )}
    </NeedCard>
  );
}

function Approval({ goal, revisable }: { goal: Goal; revisable: boolean }) {
  const approve = useMutation({ mutationFn: () => act(goal, { action: "approve", plan_version: goal.plan_version }) });
  const revise = asked(goal, {
    title: t("Send back"),
    icon: Undo2,
    description: t("The coordinator replaces this plan with one that follows your comment."),
    fields: <TextArea label={t("Comment")} name="comment" required />,
    action: ({ text }) => ({ action: "revise_plan", comment: text("comment") }),
  });
  return (
    <>
      {goal.notices.map((notice) => (
        <Callout key={notice} tone="info">
          {notice}
        </Callout>
      ))}
      <Refusal error={approve.error} />
      <div className="flex flex-wrap gap-2">
        <Button look="primary" icon={Check} disabled={approve.isPending} onClick={() => approve.mutate()}>
          {t("Approve")}
        </Button>
        <Link href={`${goalLink(goal.id)}/plan`} className="button">
          <Pencil />
          {t("Edit the plan")}
        </Link>
        {revisable && (
          <Button icon={revise.icon} onClick={revise.run}>
            {revise.label}
          </Button>
        )}
      </div>
    </>
  );
}
