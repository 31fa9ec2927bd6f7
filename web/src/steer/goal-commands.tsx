import {
  Ban,
  BookMarked,
  GitMerge,
  GitPullRequest,
  MessageSquarePlus,
  Pause,
  Play,
  Plus,
  RotateCcw,
  Trash2,
  Upload,
} from "lucide-react";
import { mayOperate } from "../api/access";
import type { Action, Goal } from "../api/schema";
import { t } from "../i18n";
import { isFinished } from "../model/events";
import { ask, type Question } from "../ui/ask";
import { Checkbox, Input, TextArea, type Values } from "../ui/form";
import type { Command } from "../ui/menu";
import { attempt } from "../ui/toast";
import { act } from "./act";
import { readSpec, SpecFields } from "./fields";

type Asked = Omit<Question, "submit"> & { icon: Command["icon"]; action: (values: Values) => Action };

/** A command that takes effect at once. */
export const direct = (goal: Goal, label: string, icon: Command["icon"], action: Action): Command => ({
  label,
  icon,
  run: () => attempt(act(goal, action)),
});

/** A command that first asks for confirmation or details. */
export const asked = (goal: Goal, { icon, action, ...question }: Asked): Command => ({
  label: question.title,
  icon,
  danger: question.danger,
  run: () => ask({ ...question, submit: (values) => act(goal, action(values)) }),
});

export const offered = (...commands: (Command | false)[]) =>
  mayOperate() ? commands.filter((command) => command !== false) : [];

/** Whether there is a branch that waits for a decision, and no errand is at work on it. */
export const isDeliverable = (goal: Goal) => goal.disposition === "open" && !(goal.errand && goal.errand.ok == null);

export const accept = (goal: Goal) =>
  asked(goal, {
    title: t("Accept"),
    icon: GitMerge,
    description: t(
      "Merges the work with the target branch, runs the gates on the result, and only then moves the target.",
    ),
    fields: (
      <>
        <Input label={t("Target branch")} name="target" defaultValue={goal.target ?? ""} required />
        <div>
          <Checkbox name="squash" label={t("Squash into one commit")} />
          <Checkbox name="push" label={t("Push the target afterwards")} />
          <Checkbox name="fix" label={t("Send a conflict back as a verified fix")} />
          {goal.verification !== "verified" && (
            <Checkbox name="unverified" required label={t("Accept although the work is not verified")} />
          )}
        </div>
      </>
    ),
    action: ({ text, flag }) => ({
      action: "accept",
      target: text("target"),
      squash: flag("squash"),
      push: flag("push"),
      fix: flag("fix"),
      unverified: flag("unverified"),
    }),
  });

export const pullRequest = (goal: Goal) =>
  asked(goal, {
    title: t("Open a pull request"),
    icon: GitPullRequest,
    description: t("Pushes the branch and opens a pull request with the summary and the evidence."),
    fields: <Checkbox name="draft" label={t("As a draft")} />,
    action: ({ flag }) => ({ action: "pull_request", draft: flag("draft") }),
  });

export const persist = (goal: Goal) =>
  asked(goal, {
    title: t("Persist"),
    icon: BookMarked,
    description: t("Commits the plan, the progress and what was learned to docs/task on the goal's branch."),
    fields: <Checkbox name="no_model" label={t("Use the goal's records alone, with no model")} />,
    action: ({ flag }) => ({ action: "persist", no_model: flag("no_model") }),
  });

const push = (goal: Goal) =>
  asked(goal, {
    title: t("Push the branch"),
    icon: Upload,
    description: t("Pushes the goal's branch to the repository's origin."),
    action: () => ({ action: "push" }),
  });

const discard = (goal: Goal) =>
  asked(goal, {
    title: t("Discard"),
    icon: Trash2,
    danger: true,
    description: t("The goal leaves your inbox, and its work is not delivered."),
    action: () => ({ action: "discard" }),
  });

const cancel = (goal: Goal) =>
  asked(goal, {
    title: t("Cancel the goal"),
    icon: Ban,
    danger: true,
    description: t("Running agents are stopped, and their unfinished work is not delivered."),
    action: () => ({ action: "cancel" }),
  });

const followUp = (goal: Goal) =>
  asked(goal, {
    title: t("Follow up"),
    icon: MessageSquarePlus,
    description: t("Asks for more work on top of this goal's result."),
    fields: (
      <>
        <TextArea label={t("Request")} name="text" required />
        <div>
          <Checkbox name="small" label={t("A small change: give it to the last author, with no new plan")} />
          <Checkbox name="auto_approve" label={t("Approve the plan without asking")} />
        </div>
      </>
    ),
    action: ({ text, flag }) => ({
      action: "follow_up",
      text: text("text"),
      small: flag("small"),
      auto_approve: flag("auto_approve"),
    }),
  });

const addSubtask = (goal: Goal) =>
  asked(goal, {
    title: t("Add a subtask"),
    icon: Plus,
    fields: <SpecFields repo={goal.repo} others={goal.subtasks.map((subtask) => subtask.plan)} />,
    action: (values) => ({ action: "add_subtasks", subtasks: [readSpec(values)] }),
  });

/** What is worth offering in the goal's present state. The server has the last word on each. */
export function goalCommands(goal: Goal): Command[] {
  const { status } = goal;
  const finished = isFinished(status);
  const started = finished || status === "running" || status === "paused";
  const setBack = (finished && status !== "completed") || goal.subtasks.some((subtask) => subtask.status === "failed");
  const deliverable = isDeliverable(goal);
  return offered(
    status === "running" && direct(goal, t("Pause"), Pause, { action: "pause" }),
    status === "paused" && direct(goal, t("Resume"), Play, { action: "resume" }),
    setBack && direct(goal, t("Retry what failed"), RotateCcw, { action: "retry" }),
    deliverable && accept(goal),
    deliverable && pullRequest(goal),
    deliverable && push(goal),
    finished && persist(goal),
    finished && followUp(goal),
    started && addSubtask(goal),
    !finished && cancel(goal),
    (deliverable || (finished && setBack && !goal.disposition)) && discard(goal),
  );
}
