import { useQuery } from "@tanstack/react-query";
import clsx from "clsx";
import { logQuery } from "../api/queries";
import type { Artifact, Check, Finding, GateRun } from "../api/schema";
import { t, word } from "../i18n";
import { dotted, formatDuration } from "../model/format";
import { Ansi } from "../ui/ansi";
import { Button } from "../ui/button";
import { FileLink, Files } from "../ui/files";
import { Fold } from "../ui/layout";
import { Loaded } from "../ui/states";
import { StatusBadge, StatusIcon } from "../ui/status";
import { Prose } from "../ui/text";

/** A longer log is only offered as a download. */
const MAX_LOG_BYTES = 2 << 20;

export function Checks({ checks, onWaive }: { checks: Check[]; onWaive?: (rule: string) => void }) {
  if (checks.length === 0) return null;
  return (
    <ul className="rows">
      {checks.map((check) => (
        <li key={dotted(check.source, check.name, check.commit, check.summary)} className="flex gap-2.5 px-3.5 py-2.5">
          <span className="pt-0.5">
            <StatusIcon status={check.outcome} />
          </span>
          <div className="min-w-0 flex-1 space-y-1.5">
            <div className="flex items-center gap-2">
              <span className="truncate font-medium">{check.name}</span>
              <span className="flex-1 text-xs whitespace-nowrap text-muted">
                {dotted(word(check.source), check.commit?.slice(0, 7))}
              </span>
              <StatusBadge status={check.outcome} />
            </div>
            {check.summary && <Prose text={check.summary} />}
            {check.findings?.map((finding) => (
              <FindingNote key={JSON.stringify(finding)} finding={finding} />
            ))}
            {check.runs?.map((run) => (
              <Run key={dotted(run.phase, run.log.sha256)} run={run} />
            ))}
            <Files files={check.evidence ?? []} />
            {onWaive && check.source === "guard" && ["reject", "needs_approval", "error"].includes(check.outcome) && (
              <Button onClick={() => onWaive(check.name)}>{t("Waive")}</Button>
            )}
          </div>
        </li>
      ))}
    </ul>
  );
}

function FindingNote({ finding: { blocking = true, work, path, line, problem } }: { finding: Finding }) {
  return (
    <div className={clsx("border-l-2 py-0.5 pl-3", blocking ? "border-bad" : "border-edge")}>
      <p className="text-xs text-muted wrap-anywhere">
        {dotted(blocking ? t("Blocking") : t("Advice"), work, path && (line ? `${path}:${line}` : path))}
      </p>
      <Prose text={problem} />
    </div>
  );
}

function Run({ run }: { run: GateRun }) {
  const ending = run.exit_code == null ? t("stopped") : t("exit {{code}}", { code: run.exit_code });
  return (
    <Fold
      summary={
        <>
          <code className="min-w-0 flex-1 truncate text-xs">{run.command}</code>
          <span className="text-xs whitespace-nowrap text-muted">
            {dotted(run.phase !== "run" && run.phase, ending, formatDuration(run.duration_ms))}
          </span>
        </>
      }
    >
      <div className="mt-1 space-y-2">
        {!!run.failures?.length && <p className="log text-bad">{run.failures.join("\n")}</p>}
        {run.log.bytes > 0 && run.log.bytes <= MAX_LOG_BYTES && <Log log={run.log} />}
        <div className="flex items-center gap-3">
          <FileLink file={run.log} />
          <code className="truncate text-xs text-muted">SHA-256 {run.log.sha256}</code>
        </div>
      </div>
    </Fold>
  );
}

function Log({ log }: { log: Artifact }) {
  return (
    <div className="well">
      <Loaded query={useQuery(logQuery(log))}>{(text) => <Ansi text={text} />}</Loaded>
    </div>
  );
}
