import { useQuery } from "@tanstack/react-query";
import { FileDiff, FileText, ShieldCheck } from "lucide-react";
import { lazy } from "react";
import { mayOperate } from "../api/access";
import { contractQuery, taskDiffQuery } from "../api/queries";
import type { Check, Goal, Subtask, Task } from "../api/schema";
import { useSelection } from "../goal/selection";
import { t } from "../i18n";
import { act } from "../steer/act";
import { Ansi } from "../ui/ansi";
import { ask } from "../ui/ask";
import { CopyButton } from "../ui/button";
import { Callout, Empty, Loaded } from "../ui/states";
import { Tabs } from "../ui/tabs";
import { Clipped, Prose, plain } from "../ui/text";
import { Checks } from "./checks";
import { Output } from "./output";

const DiffView = lazy(() => import("../review/diff"));

interface Props {
  goal: Goal;
  task: Task;
  checks: Check[];
  /** Given when this is the subtask's latest attempt. */
  subtask?: Subtask;
}

/** All that is known of one task. */
export function Attempt({ goal, task, checks, subtask }: Props) {
  const selection = useSelection(goal.id);
  const error = task.error ?? subtask?.error;
  const denials = subtask?.denials.filter((denial) => !error?.includes(denial)) ?? [];
  const waive =
    subtask && mayOperate()
      ? (rule: string) =>
          ask({
            title: t("Waive"),
            description: t("The rule “{{rule}}” no longer holds this subtask back.", { rule }),
            submit: () => act(goal, { action: "waive", key: subtask.key, rule }),
          })
      : undefined;
  return (
    <>
      {(error || denials.length > 0) && (
        <div className="max-h-1/3 shrink-0 space-y-2 overflow-auto px-4 py-1.5">
          {error && <Callout tone="bad">{plain(error)}</Callout>}
          {denials.length > 0 && <Callout tone="warn">{denials.join("\n")}</Callout>}
        </div>
      )}
      <Tabs
        label={t("Attempts")}
        value={selection.tab}
        onChange={(tab) => selection.adjust({ tab })}
        tabs={[
          { id: "output", label: t("Output"), content: <Output task={task} /> },
          { id: "contract", label: t("Contract"), content: <Contract task={task} /> },
          { id: "result", label: t("Result"), content: <Result task={task} /> },
          {
            id: "diff",
            label: t("Diff"),
            content: task.commit ? <TaskDiff task={task} /> : <Empty icon={FileDiff} title={t("No changes")} />,
          },
          {
            id: "verdict",
            label: t("Verdict"),
            content:
              checks.length > 0 ? (
                <div className="p-4">
                  <Checks checks={checks} onWaive={waive} />
                </div>
              ) : (
                <Empty icon={ShieldCheck} title={t("Nothing has judged this attempt")} />
              ),
          },
        ]}
      />
    </>
  );
}

function Contract({ task }: { task: Task }) {
  return (
    <Loaded query={useQuery(contractQuery(task.id))}>
      {({ text }) => (
        <div className="space-y-1 px-4 pt-2 pb-4">
          <div className="flex items-center justify-between text-xs text-muted">
            {t("Exactly what was sent, with its source material.")}
            <CopyButton text={text} />
          </div>
          <Clipped text={text}>{(shown) => <pre className="log well">{shown}</pre>}</Clipped>
        </div>
      )}
    </Loaded>
  );
}

function Result({ task }: { task: Task }) {
  if (!task.result) return <Empty icon={FileText} title={t("No result")} />;
  // A command's result is its output, not Markdown.
  return <div className="p-4">{task.route ? <Prose text={task.result} /> : <Ansi text={task.result} />}</div>;
}

function TaskDiff({ task }: { task: Task }) {
  return (
    <Loaded query={useQuery(taskDiffQuery(task.id))}>
      {(diff) => (
        <div className="p-4">
          <DiffView diff={diff} />
        </div>
      )}
    </Loaded>
  );
}
