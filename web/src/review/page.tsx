import { useQuery } from "@tanstack/react-query";
import { FileDiff, Trash2, Undo2 } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { mayOperate } from "../api/access";
import { branchQuery, goalDiffQuery } from "../api/queries";
import type { Goal, ReviewComment } from "../api/schema";
import { ErrandReport } from "../goal/overview";
import { goalLink } from "../goal/selection";
import { t } from "../i18n";
import { draftComments } from "../model/preferences";
import { act } from "../steer/act";
import { isDeliverable, persist, pullRequest } from "../steer/goal-commands";
import { ask } from "../ui/ask";
import { Button, IconButton } from "../ui/button";
import { Form, TextArea } from "../ui/form";
import { Scroller } from "../ui/layout";
import { Callout, Empty, Loaded } from "../ui/states";
import DiffView, { type Commenting, Counts, fileAnchor } from "./diff";

export default function Review({ goal }: { goal: Goal }) {
  if (!goal.head) return <Empty icon={FileDiff} title={t("There is nothing to review yet")} />;
  return <Changes key={goal.head} goal={goal} head={goal.head} />;
}

/** Comments that have not been sent. They outlast a reload, and belong to one commit because they name its lines. */
function useComments(head: string) {
  const drafts: Record<string, ReviewComment[] | undefined> = JSON.parse(draftComments.useValue());
  const set = (comments: ReviewComment[]) =>
    draftComments.set(JSON.stringify({ ...drafts, [head]: comments.length > 0 ? comments : undefined }));
  return [drafts[head] ?? [], set] as const;
}

function Changes({ goal, head }: { goal: Goal; head: string }) {
  const [, navigate] = useLocation();
  const diff = useQuery(goalDiffQuery(goal.id, head));
  const conflicts = useQuery(branchQuery(goal.id, head)).data?.conflicts ?? [];
  const [comments, setComments] = useComments(head);
  const [editing, setEditing] = useState<{ path: string; line: number }>();

  const commenting: Commenting = {
    start: (path, line) => setEditing({ path, line }),
    under(path, line) {
      const comment = comments.find((each) => each.path === path && each.line === line);
      const others = comments.filter((each) => each !== comment);
      if (editing?.path !== path || editing.line !== line) {
        return comment && <Comment text={comment.text} onDelete={() => setComments(others)} />;
      }
      const save = (text: string) => setComments(text ? [...others, { path, line, text }] : others);
      return <CommentForm text={comment?.text} onSave={save} onClose={() => setEditing(undefined)} />;
    },
  };

  const requestChanges = () =>
    ask({
      title: t("Request changes"),
      description: t(
        "Each comment goes to the subtask that last changed its file. The work is redone and verified again.",
      ),
      fields: <TextArea label={t("Overall comment")} name="text" required={comments.length === 0} />,
      async submit({ text }) {
        await act(goal, {
          action: "review",
          comments: text("text") ? [...comments, { text: text("text") }] : comments,
        });
        setComments([]);
        navigate(goalLink(goal.id));
      },
    });

  return (
    <>
      {mayOperate() && (
        <div className="flex shrink-0 flex-wrap items-center gap-2 border-b px-4 py-2">
          <p className="min-w-0 flex-1 text-muted">
            {comments.length > 0
              ? t("Comments to send: {{n}}", { n: comments.length })
              : t("Click a line's number to comment on it.")}
          </p>
          <Button icon={Undo2} look={comments.length > 0 ? "primary" : undefined} onClick={requestChanges}>
            {t("Request changes")}
          </Button>
          {isDeliverable(goal) &&
            [pullRequest(goal), persist(goal)].map(({ label, icon, run }) => (
              <Button key={label} icon={icon} onClick={run} className="max-sm:hidden">
                {label}
              </Button>
            ))}
        </div>
      )}
      <Loaded query={diff}>
        {(changes) => (
          <div className="flex min-h-0 flex-1">
            <nav aria-label={t("Files")} className="w-64 shrink-0 overflow-auto border-r p-2 max-lg:hidden">
              {changes.files.map((file) => (
                <a
                  key={file.path}
                  href={`#${fileAnchor(file.path)}`}
                  title={file.path}
                  className="menu-item hover:bg-hover"
                >
                  <span className="truncate">{file.path}</span>
                  <Counts {...file} />
                </a>
              ))}
            </nav>
            <Scroller label={t("Diff")}>
              <div className="space-y-3 p-4">
                {goal.errand && <ErrandReport errand={goal.errand} />}
                {conflicts.length > 0 && (
                  <Callout tone="warn">
                    {[t("These files conflict with the target branch:"), ...conflicts].join("\n")}
                  </Callout>
                )}
                <DiffView diff={changes} commenting={mayOperate() ? commenting : undefined} />
              </div>
            </Scroller>
          </div>
        )}
      </Loaded>
    </>
  );
}

function Comment({ text, onDelete }: { text: string; onDelete: () => void }) {
  return (
    <div className="card m-2 flex max-w-2xl items-start gap-2 border-accent/40 py-1 pr-1 pl-3 text-sm">
      <p className="flex-1 py-1 whitespace-pre-wrap wrap-anywhere">{text}</p>
      <IconButton label={t("Delete the comment")} icon={Trash2} onClick={onDelete} />
    </div>
  );
}

const focus = (element: HTMLElement | null) => element?.focus();

function CommentForm(props: { text?: string; onSave: (text: string) => void; onClose: () => void }) {
  return (
    <Form
      className="m-2 max-w-2xl space-y-2 text-sm"
      onSubmit={({ text }) => {
        props.onSave(text("text"));
        props.onClose();
      }}
    >
      <textarea
        ref={focus}
        name="text"
        aria-label={t("Comment")}
        defaultValue={props.text}
        className="field"
        required
      />
      <div className="flex justify-end gap-2">
        <Button onClick={props.onClose}>{t("Close")}</Button>
        <Button type="submit" look="primary">
          {t("Add the comment")}
        </Button>
      </div>
    </Form>
  );
}
