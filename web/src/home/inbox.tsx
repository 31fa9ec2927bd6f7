import { Mail, X } from "lucide-react";
import { Link } from "wouter";
import { mayOperate } from "../api/access";
import { api, unwrap } from "../api/client";
import type { GoalHead, Inbox, Need, Notice } from "../api/schema";
import { goalLink } from "../goal/selection";
import { t } from "../i18n";
import { dotted } from "../model/format";
import { AnswerForm, NeedCard } from "../steer/need";
import { IconButton } from "../ui/button";
import { Fold, Section } from "../ui/layout";
import { Badge } from "../ui/status";
import { Prose } from "../ui/text";
import { Ago } from "../ui/time";
import { attempt } from "../ui/toast";
import { GoalRow } from "./goal-row";

/** A goal that failed but left a branch is in both lists, and is shown once. */
const failures = ({ ready, failed }: Inbox) => failed.filter((goal) => !ready.some(({ id }) => id === goal.id));

export const inboxSize = (inbox: Inbox) =>
  inbox.needs.length + inbox.ready.length + failures(inbox).length + inbox.notices.length;

export function NeedsYou({ inbox, goals }: { inbox: Inbox; goals: GoalHead[] }) {
  const size = inboxSize(inbox);
  if (size === 0) return null;
  return (
    <Section title={t("Needs you")} count={size}>
      {inbox.needs.map((need) => (
        <InboxNeed key={need.id} need={need} title={goals.find(({ id }) => id === need.goal)?.title ?? need.goal} />
      ))}
      <div className="rows empty:hidden">
        {inbox.ready.map((goal) => (
          <GoalRow key={goal.id} goal={goal} href={`${goalLink(goal.id)}/review`} action={t("Review")} />
        ))}
        {failures(inbox).map((goal) => (
          <GoalRow key={goal.id} goal={goal} action={t("See why")} />
        ))}
        {inbox.notices.map((notice) => (
          <NoticeRow key={notice.id} notice={notice} />
        ))}
      </div>
    </Section>
  );
}

function InboxNeed({ need, title }: { need: Need; title: string }) {
  const href = goalLink(need.goal, { subtask: need.subtask ?? undefined });
  // These cannot be settled well without the goal's page.
  const elsewhere = { approval: t("Review the plan"), discussion: t("Reply"), takeover: t("Hand back") }[
    need.kind as string
  ];
  const about = (
    <Link href={href} data-goal={need.goal} className="hover:underline">
      {title}
    </Link>
  );
  return (
    <NeedCard need={need} about={about}>
      {elsewhere ? (
        <Link href={href} className="button">
          {elsewhere}
        </Link>
      ) : (
        <AnswerForm need={need} />
      )}
    </NeedCard>
  );
}

function NoticeRow({ notice }: { notice: Notice }) {
  const dismiss = () => attempt(unwrap(api.DELETE("/api/v1/notices/{id}", { params: { path: { id: notice.id } } })));
  return (
    <article aria-label={notice.title} className="row items-start">
      <Mail className="mt-2.5 text-accent" />
      <div className="min-w-0 flex-1">
        <Fold
          className="flex-row-reverse"
          summary={
            <>
              {notice.priority === "high" && <Badge tone="bad">{t("Urgent")}</Badge>}
              <span className="min-w-0 flex-1">
                <span className="block truncate font-medium">{notice.title}</span>
                <span className="block truncate text-xs text-muted">
                  {dotted(notice.from, notice.kind)} · <Ago at={notice.created_at} />
                </span>
              </span>
            </>
          }
        >
          <div className="pt-2">
            <Prose text={notice.body} />
          </div>
        </Fold>
      </div>
      {mayOperate() && <IconButton label={t("Dismiss")} icon={X} className="mt-0.5" onClick={dismiss} />}
    </article>
  );
}
