import { useMutation } from "@tanstack/react-query";
import { ChevronRight, ListTree, Sparkles, User } from "lucide-react";
import { Link } from "wouter";
import { mayOperate } from "../api/access";
import type { Errand, Goal, Message } from "../api/schema";
import { t, word } from "../i18n";
import { dotted } from "../model/format";
import { act } from "../steer/act";
import { RoleChoices } from "../steer/fields";
import { asked } from "../steer/goal-commands";
import { Checks } from "../task/checks";
import { Button } from "../ui/button";
import { Files } from "../ui/files";
import { Form } from "../ui/form";
import { Section } from "../ui/layout";
import { Callout, Refusal } from "../ui/states";
import { StatusIcon } from "../ui/status";
import { Prose, plain } from "../ui/text";
import { Ago, Elapsed } from "../ui/time";
import { GoalNeed } from "./needs";
import { useSelection } from "./selection";

export function Overview({ goal }: { goal: Goal }) {
  const { link } = useSelection(goal.id);
  const discussing = goal.status === "discussing";
  const needs = goal.needs.filter((need) => need.kind !== "discussion");
  const opening =
    goal.discussion[0]?.text === goal.goal ? [] : [{ person: goal.created_by, text: goal.goal, at: goal.created_at }];
  return (
    <div className="mx-auto max-w-3xl space-y-5 p-4 lg:p-5">
      {needs.map((need) => (
        <GoalNeed key={need.id} goal={goal} need={need} />
      ))}
      {goal.error && <Callout tone="bad">{plain(goal.error)}</Callout>}
      {goal.errand && <ErrandReport errand={goal.errand} />}
      {goal.pull_request && <Prose text={`${word("pull_request")}: ${goal.pull_request}`} />}
      {goal.summary && (
        <Section title={word("summary")}>
          <Prose text={goal.summary} />
        </Section>
      )}
      {goal.checks.length > 0 && (
        <Section title={t("Gates on the result")}>
          <Checks checks={goal.checks} />
        </Section>
      )}
      <Section title={word("discussion")}>
        <ol className="space-y-4">
          {[...opening, ...goal.discussion].map((message) => (
            <Turn key={`${message.at} ${message.person} ${message.text.length}`} message={message} />
          ))}
        </ol>
        <Files files={goal.attachments} />
      </Section>
      {goal.tasks.length > 0 && (
        <div className="rows">
          {goal.tasks.map((task) => (
            <Link key={task.id} href={link({ task: task.id })} className="row">
              <StatusIcon status={task.status} />
              <span className="font-medium">{word(task.kind)}</span>
              <span className="min-w-0 flex-1 truncate text-xs text-muted">
                {dotted(task.role, task.route?.runtime, task.waiting_for)}
              </span>
              <span className="text-xs text-muted">
                <Elapsed from={task.started_at} />
              </span>
              <ChevronRight className="text-muted" />
            </Link>
          ))}
        </div>
      )}
      {discussing && mayOperate() && <Reply goal={goal} />}
      {goal.baseline.length > 0 && (
        <Section title={t("Gates on the base")}>
          <Checks checks={goal.baseline} />
        </Section>
      )}
    </div>
  );
}

function Turn({ message }: { message: Message }) {
  return (
    <li className="flex gap-3">
      <span className="grid size-6 shrink-0 place-items-center rounded-full bg-hover *:size-3.5">
        {message.person ? <User className="text-muted" /> : <Sparkles className="text-accent" />}
      </span>
      <div className="min-w-0 flex-1 space-y-0.5">
        <p className="flex h-6 items-center gap-2 text-xs text-muted">
          <span className="text-sm font-medium text-ink">{message.person ?? t("Coordinator")}</span>
          <Ago at={message.at} />
        </p>
        <Prose text={message.text} />
      </div>
    </li>
  );
}

function Reply({ goal }: { goal: Goal }) {
  const say = useMutation({ mutationFn: (text: string) => act(goal, { action: "say", text }) });
  const plan = asked(goal, {
    title: t("Start planning"),
    icon: ListTree,
    description: t("The coordinator turns this discussion into a plan for you to approve."),
    fields: <RoleChoices repo={goal.repo} />,
    action: ({ all }) => ({ action: "start_planning", roles: all("roles") }),
  });
  return (
    <Form
      className="space-y-2.5"
      onSubmit={({ text }, form) => say.mutate(text("text"), { onSuccess: () => form.reset() })}
    >
      <textarea
        name="text"
        className="field"
        aria-label={t("Message")}
        placeholder={t("Reply to the coordinator")}
        required
      />
      <Refusal error={say.error} />
      <div className="flex justify-end gap-2">
        <Button type="submit" disabled={say.isPending}>
          {t("Send")}
        </Button>
        <Button look="primary" icon={plan.icon} onClick={plan.run}>
          {plan.label}
        </Button>
      </div>
    </Form>
  );
}

/** How the latest accept, persist, push or pull request went. */
export function ErrandReport({ errand }: { errand: Errand }) {
  return (
    <div role="status" className="card space-y-2 p-3.5">
      <p className="flex items-center gap-2 font-medium">
        <StatusIcon status={errand.ok == null ? "running" : errand.ok ? "done" : "failed"} />
        {word(errand.kind)}
      </p>
      {errand.ok && errand.kind === "pull_request" ? (
        <Prose text={errand.message} />
      ) : (
        errand.message && <p className="whitespace-pre-wrap wrap-anywhere">{plain(errand.message)}</p>
      )}
      {errand.conflicts.length > 0 && <p className="log well">{errand.conflicts.join("\n")}</p>}
      <Checks checks={errand.checks} />
    </div>
  );
}
