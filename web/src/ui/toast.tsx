import { CircleAlert, X } from "lucide-react";
import { t } from "../i18n";
import { createStore } from "../model/store";

const message = createStore("");

/** Reports a failure that has no form to appear in. It stays until it is dismissed or replaced. */
export const toast = message.set;

export function Toast() {
  const text = message.useValue();
  if (!text) return null;
  return (
    <div
      role="alert"
      className="card fixed right-4 bottom-4 z-50 ml-4 flex max-w-md items-start gap-2.5 bg-raised p-3 shadow-pop"
    >
      <CircleAlert className="mt-0.5 text-bad" />
      <p className="whitespace-pre-wrap wrap-anywhere">{text}</p>
      <button type="button" aria-label={t("Dismiss")} className="p-0.5 text-muted" onClick={() => toast("")}>
        <X />
      </button>
    </div>
  );
}

/** Does something that has no form, and reports its failure. */
export const attempt = (work: Promise<unknown>) =>
  void work.then(
    () => toast(""),
    (error: Error) => toast(error.message),
  );
