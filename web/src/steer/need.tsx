import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { mayOperate } from "../api/access";
import type { Answer, Need } from "../api/schema";
import { t, word } from "../i18n";
import { ask } from "../ui/ask";
import { Button } from "../ui/button";
import { Form, type Values } from "../ui/form";
import { Refusal } from "../ui/states";
import { Badge } from "../ui/status";
import { Prose } from "../ui/text";
import { Ago } from "../ui/time";
import { answer } from "./act";

/** Muster's own choices that throw work away. */
const DRASTIC = ["cancel", "fail", "skip", "stop"];

/** Something that waits for a person. `about` says which goal or subtask; `children` offer the ways to settle it. */
export function NeedCard({ need, about, children }: { need: Need; about?: ReactNode; children: ReactNode }) {
  return (
    <article aria-label={word(need.kind)} className="card space-y-2.5 border-warn/35 bg-warn/3 p-3.5">
      <div className="flex items-center gap-2">
        <Badge tone="warn">{word(need.kind)}</Badge>
        <span className="min-w-0 flex-1 truncate font-medium">{about}</span>
        {need.overdue && <Badge tone="bad">{t("Overdue")}</Badge>}
        <span className="shrink-0 text-xs text-muted">
          {need.deadline_at && `${t("Due")} `}
          <Ago at={need.deadline_at ?? need.opened_at} />
        </span>
      </div>
      <Prose text={need.message} />
      {mayOperate() && children}
    </article>
  );
}

export function AnswerForm({ need }: { need: Need }) {
  const send = useMutation({ mutationFn: answer });
  const open = need.options.length === 0;
  const wordsSuffice = open || need.kind === "question" || need.kind === "conflict";
  const takesNote = wordsSuffice || need.kind === "decision" || need.kind === "consent";

  function submit(values: Values) {
    const reply: Answer = { need: need.id, choice: values.optional("choice"), note: values.optional("note") };
    if (!reply.choice && !reply.note) return;
    if (need.kind === "question" || !reply.choice || !DRASTIC.includes(reply.choice)) return send.mutate(reply);
    ask({
      title: t("Choose “{{choice}}”", { choice: reply.choice }),
      description: t("Unfinished work that this concerns is not delivered."),
      danger: true,
      submit: () => answer(reply),
    });
  }

  return (
    // With no Send button, the shortcut would press the first choice.
    <Form onSubmit={submit} shortcut={wordsSuffice} className="space-y-2.5">
      {takesNote && (
        <div className="flex items-end gap-2">
          <textarea
            name="note"
            aria-label={t("Your answer")}
            placeholder={
              open ? t("Your answer") : wordsSuffice ? t("Add a note, or answer in your own words") : t("Add a note")
            }
            required={open}
            className="field min-h-8"
          />
          {wordsSuffice && (
            <Button type="submit" look={open ? "primary" : undefined} className="min-h-8" disabled={send.isPending}>
              {t("Send")}
            </Button>
          )}
        </div>
      )}
      <div className="flex flex-wrap gap-2 empty:hidden">
        {need.options.map((option) => (
          <Button
            key={option}
            type="submit"
            name="choice"
            value={option}
            look={option === need.recommendation ? "primary" : undefined}
            className="max-w-full"
            disabled={send.isPending}
          >
            <span className={need.kind === "question" ? undefined : "first-letter:uppercase"}>{option}</span>
            {option === need.recommendation && <span className="text-xs font-normal">{t("(recommended)")}</span>}
          </Button>
        ))}
      </div>
      <Refusal error={send.error} />
    </Form>
  );
}
