import type { SubtaskSpec } from "../api/schema";
import { t } from "../i18n";
import { commandLine } from "../model/plan";
import { Prose } from "../ui/text";

/** A subtask as it was planned. */
export function Spec({ spec }: { spec: SubtaskSpec }) {
  return (
    <div className="space-y-3">
      {spec.spec && <Prose text={spec.spec} />}
      {spec.run && <pre className="log well">{commandLine(spec.run)}</pre>}
      <List title={t("Acceptance criteria")} items={spec.acceptance} />
      <List title={t("File scope")} items={spec.paths} />
    </div>
  );
}

function List({ title, items = [] }: { title: string; items?: string[] }) {
  if (items.length === 0) return null;
  return (
    <div className="markdown space-y-1">
      <p className="text-xs font-medium text-muted">{title}</p>
      <ul>
        {[...new Set(items)].map((item) => (
          <li key={item}>{item}</li>
        ))}
      </ul>
    </div>
  );
}
