import { useQuery } from "@tanstack/react-query";
import { ShieldCheck } from "lucide-react";
import { memo } from "react";
import { Link } from "wouter";
import { rolesQuery } from "../api/queries";
import type { Goal, Subtask } from "../api/schema";
import { t } from "../i18n";
import { isDone } from "../model/events";
import { dotted, formatCost } from "../model/format";
import type { Branch } from "../model/tree";
import { Rows } from "../ui/rows";
import { RoleDot, StatusIcon, SubtaskBadges } from "../ui/status";
import { plain } from "../ui/text";
import { Elapsed } from "../ui/time";
import { useSelection } from "./selection";

const INDENT_PX = 20;
const NOTE_CHARS = 300;
const MAX_INDENT = 5;
const NAMED_DEPENDENCIES = 3;

/** Who does the work: as it was last routed, or else as planned. */
export function Worker({ repo, subtask }: { repo: string; subtask: Subtask }) {
  const { plan } = subtask;
  const role = subtask.role ?? plan.role;
  const color = useQuery({ ...rolesQuery(repo), refetchOnMount: false }).data?.roles.find(
    ({ name }) => name === role,
  )?.color;
  const text = plan.run ? t("command") : dotted(role, subtask.runtime ?? plan.runtime, subtask.model ?? plan.model);
  return (
    <>
      {color && <RoleDot color={color} />} {text || t("agent")}
    </>
  );
}

export function SubtaskTitle({ subtask }: { subtask: Subtask }) {
  return (
    <span className="flex min-w-0 items-center gap-1.5 font-medium">
      <span className="truncate">{subtask.title}</span>
      {subtask.kind === "verify" && (
        <ShieldCheck role="img" aria-label={t("Verifier")} className="size-3.5 text-muted" />
      )}
    </span>
  );
}

export function SubtaskTime({ subtask }: { subtask: Subtask }) {
  const { status, started_at, finished_at } = subtask;
  return finished_at || status === "running" ? <Elapsed from={started_at} to={finished_at} /> : null;
}

function listed(subtasks: Subtask[]) {
  const names = subtasks.slice(0, NAMED_DEPENDENCIES).map(({ title }) => title);
  return names.join(", ") + (subtasks.length > names.length ? "…" : "");
}

/** What a subtask waits for; or else the dependencies that the tree's indent cannot show. */
export function situation(subtask: Subtask, all: Map<string, Subtask>) {
  const dependencies = subtask.depends_on.flatMap((key) => all.get(key) ?? []);
  // No event tells a subtask that one of its several dependencies has ended, so that is worked out here.
  const unstarted = subtask.status === "pending" || subtask.status === "blocked";
  const what = unstarted ? listed(dependencies.filter((each) => !isDone(each))) : subtask.waiting_for;
  if (what) return t("waits for {{what}}", { what });
  return dependencies.length > 1 ? t("after {{names}}", { names: listed(dependencies) }) : "";
}

export const byKey = (subtasks: Subtask[]) => new Map(subtasks.map((subtask) => [subtask.key, subtask]));

export function Tree({ goal, rows, current }: { goal: Goal; rows: Branch[]; current: number }) {
  const { link, subtask: picked } = useSelection(goal.id);
  const all = byKey(rows.map(({ subtask }) => subtask));
  return (
    <Rows label={t("Subtasks")} items={rows} height={52} current={current}>
      {({ subtask, depth }) => (
        <Row
          repo={goal.repo}
          subtask={subtask}
          depth={depth}
          note={subtask.error ? plain(subtask.error.slice(0, NOTE_CHARS)) : situation(subtask, all)}
          href={link({ subtask: subtask.key })}
          picked={subtask.key === picked}
        />
      )}
    </Rows>
  );
}

interface RowProps extends Branch {
  repo: string;
  note: string;
  href: string;
  picked: boolean;
}

const Row = memo(function Row({ repo, subtask, depth, note, href, picked }: RowProps) {
  return (
    <Link
      href={href}
      aria-current={picked}
      data-subtask={subtask.key}
      data-status={subtask.status}
      data-attempts={subtask.attempts}
      className="flex h-full gap-2.5 rounded-md py-1.5 pr-2.5 hover:bg-hover/60 aria-[current=true]:bg-hover"
      style={{ paddingLeft: 10 + Math.min(depth, MAX_INDENT) * INDENT_PX }}
    >
      <span className="relative pt-0.5">
        {depth > 0 && (
          <span className="absolute -top-2 -left-3 h-4.5 w-2 rounded-bl-md border-b border-l border-edge" />
        )}
        <StatusIcon status={subtask.status} />
      </span>
      <span className="min-w-0 flex-1">
        <span className="flex items-center gap-2">
          <SubtaskTitle subtask={subtask} />
          <SubtaskBadges subtask={subtask} />
        </span>
        <span className="block truncate text-xs leading-5 text-muted" title={note}>
          <Worker repo={repo} subtask={subtask} />
          {note && " · "}
          <span className={subtask.error ? "text-bad" : subtask.status === "waiting" ? "text-warn" : undefined}>
            {note}
          </span>
        </span>
      </span>
      <span className="grid shrink-0 grid-rows-2 text-right text-xs leading-5 text-muted tabular-nums">
        <span>
          <SubtaskTime subtask={subtask} />
        </span>
        <span>{formatCost(subtask.usage)}</span>
      </span>
    </Link>
  );
});
