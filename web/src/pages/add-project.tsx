import { useMutation } from "@tanstack/react-query";
import { mayOperate } from "../api/access";
import { api, queryClient, unwrap } from "../api/client";
import { projectsQuery } from "../api/queries";
import { t } from "../i18n";
import { lastProject } from "../model/preferences";
import { ask } from "../ui/ask";
import { Button } from "../ui/button";
import { Form, Input, type Values } from "../ui/form";
import { ReadOnly, Refusal } from "../ui/states";

async function add({ text }: Values) {
  const project = await unwrap(api.POST("/api/v1/projects", { body: { repo: text("repo") } }));
  lastProject.set(project.repo);
  await queryClient.invalidateQueries(projectsQuery);
}

const path = <Input label={t("Path of a git repository")} name="repo" placeholder="/home/you/code/app" required />;

export const askForProject = () => ask({ title: t("Add a project"), fields: path, confirm: t("Add"), submit: add });

export function AddProject() {
  const send = useMutation({ mutationFn: add });
  if (!mayOperate()) return <ReadOnly />;
  return (
    <Form className="card space-y-3 p-4" onSubmit={(values) => send.mutate(values)}>
      <div className="grid grid-cols-[1fr_auto] items-end gap-2">
        {path}
        <Button type="submit" look="primary" className="min-h-8" disabled={send.isPending}>
          {t("Add")}
        </Button>
      </div>
      <Refusal error={send.error} />
    </Form>
  );
}
