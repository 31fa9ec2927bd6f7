import { useMutation } from "@tanstack/react-query";
import { Download, Pencil, Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { Redirect, useLocation } from "wouter";
import { mayOperate } from "../api/access";
import type { Goal, SubtaskSpec } from "../api/schema";
import { goalLink } from "../goal/selection";
import { t } from "../i18n";
import { dotted } from "../model/format";
import { replaceSubtask } from "../model/plan";
import { act } from "../steer/act";
import { readSpec, SpecFields } from "../steer/fields";
import { Spec } from "../task/spec";
import { ask } from "../ui/ask";
import { Button, IconButton } from "../ui/button";
import { Scroller } from "../ui/layout";
import { Refusal } from "../ui/states";
import { Badge } from "../ui/status";

/** Edits a draft of a plan that awaits approval. The server checks it, as a whole, when it is saved. */
export default function PlanEditor({ goal }: { goal: Goal }) {
  const [, navigate] = useLocation();
  // Saving names the version that the draft began from, so it cannot overwrite someone else's edit.
  const [original] = useState({ version: goal.plan_version, specs: goal.subtasks.map(({ plan }) => plan) });
  const [specs, setSpecs] = useState(original.specs);
  const save = useMutation({
    mutationFn: () => act(goal, { action: "edit_plan", plan_version: original.version, plan: { subtasks: specs } }),
    onSuccess: () => navigate(goalLink(goal.id)),
  });
  if (goal.status !== "awaiting_approval" || !mayOperate()) return <Redirect replace to={goalLink(goal.id)} />;

  const titles = new Map(specs.map(({ key, title }) => [key, title || key]));
  // A follow-up's plan also lists the work that it builds on.
  const settled = new Set(goal.subtasks.filter(({ status }) => status !== "pending").map(({ key }) => key));

  function edit(spec?: SubtaskSpec) {
    const others = specs.filter((other) => other !== spec);
    ask({
      title: spec ? t("Edit the subtask") : t("Add a subtask"),
      fields: <SpecFields repo={goal.repo} spec={spec} others={others} />,
      confirm: t("Apply"),
      submit(values) {
        const next = readSpec(values, spec);
        if (others.some(({ key }) => key === next.key)) throw new Error(t("Another subtask has this key."));
        setSpecs(spec ? replaceSubtask(specs, spec, next) : [...specs, next]);
      },
    });
  }

  return (
    <>
      <div className="flex shrink-0 flex-wrap items-center gap-2 border-b px-4 py-2">
        <h2 className="flex-[1_1_12rem] font-medium">{t("Plan, version {{n}}", { n: original.version })}</h2>
        <a href={`/api/v1/goals/${goal.id}/plan`} download={`${goal.slug}.json`} className="button">
          <Download />
          {t("Export")}
        </a>
        <Button icon={Plus} onClick={() => edit()}>
          {t("Add a subtask")}
        </Button>
        <Button look="primary" disabled={specs === original.specs || save.isPending} onClick={() => save.mutate()}>
          {t("Save the plan")}
        </Button>
        <div className="w-full empty:hidden">
          <Refusal error={save.error} />
        </div>
      </div>
      <Scroller label={t("Plan")}>
        <ul className="mx-auto max-w-3xl space-y-3 p-4 md:p-6">
          {specs.map((spec) => {
            const name = spec.title || spec.key;
            const names = spec.depends_on?.map((key) => titles.get(key)).join(", ");
            return (
              <li key={spec.key} className="card px-4 pt-2 pb-3.5 [content-visibility:auto]">
                <div className="flex items-center gap-2">
                  <h3 className="truncate font-semibold">{name}</h3>
                  {spec.kind === "verify" && <Badge tone="accent">{t("Verifier")}</Badge>}
                  <span className="flex-1" />
                  {!settled.has(spec.key) && (
                    <>
                      <IconButton label={t("Edit {{name}}", { name })} icon={Pencil} onClick={() => edit(spec)} />
                      <IconButton
                        label={t("Remove {{name}}", { name })}
                        icon={Trash2}
                        onClick={() => setSpecs(replaceSubtask(specs, spec))}
                      />
                    </>
                  )}
                </div>
                <p className="mb-2 text-xs text-muted">
                  {dotted(spec.key, spec.role, spec.runtime, spec.model, names && t("after {{names}}", { names }))}
                </p>
                <Spec spec={spec} />
              </li>
            );
          })}
        </ul>
      </Scroller>
    </>
  );
}
