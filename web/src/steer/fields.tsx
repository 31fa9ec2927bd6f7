import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { daemonsQuery, rolesQuery } from "../api/queries";
import type { SubtaskSpec } from "../api/schema";
import { t, word } from "../i18n";
import { commandLine } from "../model/plan";
import { Checkbox, Choices, Input, Select, TextArea, type Values } from "../ui/form";
import { RoleDot } from "../ui/status";

/** A choice among names that may still be loading. Its first option leaves the choice to Muster. */
function NameSelect(props: { label: string; name: string; names: string[]; initial?: string | null }) {
  const [value, setValue] = useState(props.initial ?? "");
  const options = Object.fromEntries([value, ...props.names].map((name) => [name, name]));
  return (
    <Select
      label={props.label}
      name={props.name}
      options={Object.assign({ "": "" }, options, { "": t("Default") })}
      value={value}
      onChange={(event) => setValue(event.target.value)}
    />
  );
}

export function RuntimeSelect({ initial }: { initial?: string | null }) {
  const daemons = useQuery(daemonsQuery).data ?? [];
  const names = daemons.flatMap((daemon) => daemon.runtimes.map((runtime) => runtime.name));
  return <NameSelect label={t("Runtime")} name="runtime" names={names} initial={initial} />;
}

export function RoleChoices({ repo }: { repo: string }) {
  const roles = useQuery(rolesQuery(repo)).data?.roles ?? [];
  return (
    <Choices label={t("Roles that take part (all, if none is ticked)")}>
      {roles.map(({ name, color }) => (
        <Checkbox
          key={name}
          name="roles"
          value={name}
          label={
            <>
              {color && <RoleDot color={color} />}
              {name}
            </>
          }
        />
      ))}
    </Choices>
  );
}

export function AgentFields({ repo, spec }: { repo: string; spec?: SubtaskSpec }) {
  const roles = useQuery(rolesQuery(repo)).data?.roles.map((role) => role.name) ?? [];
  return (
    <div className="grid gap-3 sm:grid-cols-3">
      <NameSelect label={t("Role")} name="role" names={roles} initial={spec?.role} />
      <RuntimeSelect initial={spec?.runtime} />
      <Input label={t("Model")} name="model" defaultValue={spec?.model ?? ""} placeholder={t("Default")} />
    </div>
  );
}

const readAgent = (values: Values) => ({
  role: values.optional("role"),
  runtime: values.optional("runtime"),
  model: values.optional("model"),
});

export function ContractFields({ spec }: { spec?: SubtaskSpec }) {
  return (
    <>
      <TextArea label={t("Objective")} name="spec" defaultValue={spec?.spec} />
      <div className="grid gap-3 sm:grid-cols-[3fr_2fr]">
        <TextArea
          label={t("Acceptance criteria, one a line")}
          name="acceptance"
          defaultValue={spec?.acceptance?.join("\n")}
        />
        <TextArea label={t("File scope, one path a line")} name="paths" defaultValue={spec?.paths?.join("\n")} />
      </div>
    </>
  );
}

export const readContract = (values: Values) => ({
  spec: values.text("spec"),
  acceptance: values.lines("acceptance"),
  paths: values.lines("paths"),
});

/** A whole subtask: a new one, or `spec`. It may depend on any of `others`. */
export function SpecFields({ repo, spec, others }: { repo: string; spec?: SubtaskSpec; others: SubtaskSpec[] }) {
  return (
    <>
      <div className="grid gap-3 sm:grid-cols-[2fr_1fr_1fr]">
        <Input label={t("Title")} name="title" defaultValue={spec?.title ?? ""} />
        <Input label={t("Key")} name="key" defaultValue={spec?.key} required />
        <Select
          label={t("Kind")}
          name="kind"
          defaultValue={spec?.kind}
          options={{ execute: word("execute"), verify: word("verify") }}
        />
      </div>
      <ContractFields spec={spec} />
      <AgentFields repo={repo} spec={spec} />
      <TextArea label={t("Command to run in place of an agent")} name="run" defaultValue={commandLine(spec?.run)} />
      {others.length > 0 && (
        <Choices label={t("Depends on")}>
          {others.map(({ key, title }) => (
            <Checkbox
              key={key}
              name="after"
              value={key}
              label={title || key}
              defaultChecked={spec?.depends_on?.includes(key)}
            />
          ))}
        </Choices>
      )}
      <Checkbox name="tdd" label={t("Prove that the new tests fail without the change")} defaultChecked={spec?.tdd} />
    </>
  );
}

/** Reads {@link SpecFields}. What the form does not show is kept from `spec`, and so is an argv that was not edited. */
export const readSpec = (values: Values, spec?: SubtaskSpec): SubtaskSpec => ({
  ...spec,
  ...readContract(values),
  ...readAgent(values),
  key: values.text("key"),
  title: values.optional("title"),
  kind: values.text("kind") === "verify" ? "verify" : "execute",
  depends_on: values.all("after"),
  run: values.text("run") === commandLine(spec?.run) ? spec?.run : values.optional("run"),
  tdd: values.flag("tdd"),
});
