import { Gavel, Hand, MessageSquare, Pencil, RefreshCw, RotateCcw, SkipForward, Undo2, UserCog } from "lucide-react";
import type { Goal, Subtask } from "../api/schema";
import { t } from "../i18n";
import { isDone } from "../model/events";
import { shellWord } from "../model/plan";
import { CommandLine } from "../ui/button";
import { TextArea } from "../ui/form";
import type { Command } from "../ui/menu";
import { AgentFields, ContractFields, readContract } from "./fields";
import { asked, direct, offered } from "./goal-commands";

const message = (goal: Goal, { key }: Subtask) =>
  asked(goal, {
    title: t("Send a message"),
    icon: MessageSquare,
    description: t("The agent is interrupted, and goes on in the same conversation with your message."),
    fields: <TextArea label={t("Message")} name="text" required />,
    action: ({ text }) => ({ action: "message", key, text: text("text") }),
  });

const editSpec = (goal: Goal, { key, plan }: Subtask) =>
  asked(goal, {
    title: t("Edit the objective"),
    icon: Pencil,
    description: t("Work that was done to the old objective may be thrown away and done again."),
    fields: <ContractFields spec={plan} />,
    confirm: t("Save"),
    action: (values) => ({ action: "edit_spec", key, ...readContract(values) }),
  });

const reassign = (goal: Goal, { key, plan }: Subtask) =>
  asked(goal, {
    title: t("Reassign"),
    icon: UserCog,
    description: t("An attempt that is running may be stopped and started again."),
    fields: <AgentFields repo={goal.repo} spec={plan} />,
    action: ({ text }) => ({
      action: "reassign",
      key,
      role: text("role"),
      runtime: text("runtime"),
      model: text("model"),
    }),
  });

const overrule = (goal: Goal, { key }: Subtask) =>
  asked(goal, {
    title: t("Overrule the verdict"),
    icon: Gavel,
    description: t("The work goes on as if it had passed. Your name and reason are recorded."),
    fields: <TextArea label={t("Reason")} name="reason" required />,
    action: ({ text }) => ({ action: "overrule", key, reason: text("reason") }),
  });

const takeOver = (goal: Goal, { key }: Subtask) =>
  asked(goal, {
    title: t("Take over"),
    icon: Hand,
    description: t("Stops the subtask and holds it for you. This opens its worktree and conversation in a terminal:"),
    fields: <CommandLine text={`muster takeover ${goal.id} ${shellWord(key)}`} />,
    action: () => ({ action: "take_over", key }),
  });

export const handBack = (goal: Goal, key: string) =>
  asked(goal, {
    title: t("Hand back"),
    icon: Undo2,
    description: t(
      "The agent goes on from its own files. To hand in yours, finish in the terminal that `muster takeover` opened.",
    ),
    action: () => ({ action: "hand_back", key }),
  });

const rerun = (goal: Goal, { key }: Subtask) =>
  asked(goal, {
    title: t("Rerun from here"),
    icon: RefreshCw,
    danger: true,
    description: t("The work of this subtask, and of all that depend on it, is thrown away and done again."),
    action: () => ({ action: "rerun", key }),
  });

const skip = (goal: Goal, { key }: Subtask) =>
  asked(goal, {
    title: t("Skip"),
    icon: SkipForward,
    danger: true,
    description: t("The goal goes on without this subtask, and whatever it has done is left out."),
    action: () => ({ action: "skip", key }),
  });

/** What is worth offering in the subtask's present state. The server has the last word on each. */
export function subtaskCommands(goal: Goal, subtask: Subtask): Command[] {
  if (goal.status === "awaiting_approval") return [];
  const { key, status } = subtask;
  const agent = !subtask.plan.run;
  const settled = isDone(subtask);
  const taken = goal.needs.some((need) => need.kind === "takeover" && need.subtask === key);
  const verifier = subtask.kind === "verify";
  const writes = !verifier && subtask.plan.output !== "text" && subtask.plan.workspace !== "none";
  return offered(
    (status === "failed" || status === "cancelled") && direct(goal, t("Retry"), RotateCcw, { action: "retry", key }),
    agent && !settled && message(goal, subtask),
    verifier && !settled && (status === "failed" || subtask.verdict === "reject") && overrule(goal, subtask),
    agent && editSpec(goal, subtask),
    agent && reassign(goal, subtask),
    writes && (taken ? handBack(goal, key) : status !== "pending" && takeOver(goal, subtask)),
    !!subtask.task && rerun(goal, subtask),
    !settled && skip(goal, subtask),
  );
}
