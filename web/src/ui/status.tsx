import clsx from "clsx";
import {
  Ban,
  Circle,
  CircleAlert,
  CircleCheck,
  CircleDashed,
  CircleDot,
  CircleMinus,
  CirclePause,
  CircleX,
  Clock,
  Contrast,
  LoaderCircle,
  type LucideIcon,
  MessageCircle,
  RotateCcw,
} from "lucide-react";
import type { ReactNode } from "react";
import type { CheckOutcome, GoalHead, GoalStatus, Subtask, SubtaskStatus, TaskStatus } from "../api/schema";
import { t, word } from "../i18n";
import { isFinished } from "../model/events";

const TONES = {
  muted: "text-muted",
  accent: "text-accent",
  good: "text-good",
  warn: "text-warn",
  bad: "text-bad",
};
type Tone = keyof typeof TONES;
export type Status = GoalStatus | SubtaskStatus | TaskStatus | CheckOutcome;

/** Each state has a shape as well as a colour. */
const LOOKS: Record<Status, [LucideIcon, Tone]> = {
  discussing: [MessageCircle, "accent"],
  planning: [LoaderCircle, "accent"],
  awaiting_approval: [CircleDot, "warn"],
  running: [LoaderCircle, "accent"],
  paused: [CirclePause, "warn"],
  completed: [CircleCheck, "good"],
  partial: [Contrast, "warn"],
  failed: [CircleX, "bad"],
  cancelled: [Ban, "muted"],
  pending: [CircleDashed, "muted"],
  ready: [Circle, "muted"],
  waiting: [Clock, "warn"],
  blocked: [Ban, "bad"],
  skipped: [CircleMinus, "muted"],
  held: [Clock, "warn"],
  queued: [Circle, "muted"],
  stopping: [LoaderCircle, "muted"],
  done: [CircleCheck, "good"],
  interrupted: [CirclePause, "muted"],
  pass: [CircleCheck, "good"],
  flaky: [CircleAlert, "warn"],
  untested: [CircleDashed, "muted"],
  already_red: [CircleAlert, "warn"],
  reject: [CircleX, "bad"],
  needs_approval: [CircleDot, "warn"],
  error: [CircleAlert, "bad"],
  waived: [CircleMinus, "muted"],
};

export function StatusIcon({ status }: { status: Status }) {
  const [Icon, tone] = LOOKS[status];
  const spins = Icon === LoaderCircle && "motion-safe:animate-spin";
  return <Icon role="img" aria-label={word(status)} className={clsx(TONES[tone], spins)} />;
}

/** A goal that only a person can move does not spin. */
export function GoalIcon({ goal }: { goal: GoalHead }) {
  return <StatusIcon status={goal.stalled && LOOKS[goal.status][0] === LoaderCircle ? "waiting" : goal.status} />;
}

export function Badge({ tone = "muted", children }: { tone?: Tone; children: ReactNode }) {
  return (
    <span
      className={clsx(
        "inline-flex h-5 shrink-0 items-center gap-1 rounded-full bg-current/8 px-2 text-[11px] font-medium whitespace-nowrap *:size-3",
        TONES[tone],
      )}
    >
      {children}
    </span>
  );
}

export function StatusBadge({ status }: { status: Status }) {
  return <Badge tone={LOOKS[status][1]}>{word(status)}</Badge>;
}

/** How far a finished goal's work can be trusted, and what became of it. */
export function OutcomeBadges({ goal }: { goal: GoalHead }) {
  if (!isFinished(goal.status) || !goal.branch) return null;
  const { verification, disposition } = goal;
  const tone = verification === "verified" ? "good" : verification === "failed" ? "bad" : "warn";
  return (
    <>
      <Badge tone={tone}>{verification === "failed" ? t("Checks failed") : word(verification)}</Badge>
      {disposition && disposition !== "open" && (
        <Badge tone={disposition === "discarded" ? "muted" : "accent"}>{word(disposition)}</Badge>
      )}
    </>
  );
}

/** A subtask's rework and verdict. */
export function SubtaskBadges({ subtask }: { subtask: Subtask }) {
  return (
    <>
      {subtask.attempts > 1 && (
        <Badge tone="warn">
          <RotateCcw />
          {t("Attempt {{n}}", { n: subtask.attempts })}
        </Badge>
      )}
      {subtask.verdict && <StatusBadge status={subtask.verdict} />}
      {subtask.overruled_by && subtask.status !== "skipped" && <Badge tone="warn">{word("overruled")}</Badge>}
    </>
  );
}

export function Progress({ label, done, total }: { label: string; done: number; total: number }) {
  return (
    <span className="inline-flex shrink-0 items-center gap-2 text-xs text-muted tabular-nums" title={label}>
      <span className="h-1 w-12 overflow-hidden rounded-full bg-edge/70">
        <span
          className="block h-full bg-accent transition-[width]"
          style={{ width: `${(100 * done) / (total || 1)}%` }}
        />
      </span>
      {done}/{total}
    </span>
  );
}

const ROLE_COLOURS: Record<string, string> = {
  red: "#e5484d",
  orange: "#f07c2e",
  yellow: "#d9a406",
  green: "#30a46c",
  cyan: "#12a5c0",
  blue: "#3b82f6",
  purple: "#9a5cd0",
  pink: "#e255a1",
};

/** The colour that a role's file asks for: one of the usual names, or any CSS colour. */
export function RoleDot({ color }: { color?: string | null }) {
  const backgroundColor = color ? (ROLE_COLOURS[color.toLowerCase()] ?? color) : undefined;
  return <span className="inline-block size-2 shrink-0 rounded-full bg-edge" style={{ backgroundColor }} />;
}
