import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { t } from "../i18n";
import { createStore } from "../model/store";
import { Button } from "./button";
import { Dialog } from "./dialog";
import { Form, type Values } from "./form";
import { Refusal } from "./states";

export interface Question {
  title: string;
  /** What will happen, and what will be lost. */
  description?: string;
  fields?: ReactNode;
  /** The button's label; by default the title. */
  confirm?: string;
  danger?: boolean;
  /** The dialog closes when this succeeds, and shows the error when it fails. */
  submit: (values: Values) => unknown;
}

const current = createStore<Question | null>(null);
const close = () => current.set(null);

/** Asks for confirmation or details in a dialog. A menu that is closing gets to hand its focus back first. */
export const ask = (question: Question) => void setTimeout(current.set, 0, question);

export function Asker() {
  const question = current.useValue();
  return question && <QuestionDialog {...question} />;
}

function QuestionDialog({ title, description, fields, confirm, danger, submit }: Question) {
  const send = useMutation({ mutationFn: async (values: Values) => submit(values), onSuccess: close });
  return (
    <Dialog label={title} onClose={close}>
      <Form onSubmit={(values) => send.mutate(values)} className="space-y-3.5 p-5">
        <h2 className="text-[15px] font-semibold">{title}</h2>
        {description && <p className="text-muted">{description}</p>}
        {fields}
        <Refusal error={send.error} />
        <div className="flex justify-end gap-2 pt-1">
          <Button onClick={close}>{t("Close")}</Button>
          <Button type="submit" look={danger ? "danger" : "primary"} disabled={send.isPending}>
            {confirm ?? title}
          </Button>
        </div>
      </Form>
    </Dialog>
  );
}
