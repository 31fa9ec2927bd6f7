import { useMutation } from "@tanstack/react-query";
import { ArrowRight, FolderPlus, Paperclip, SlidersHorizontal, X } from "lucide-react";
import { type SyntheticEvent, useRef, useState } from "react";
import { useLocation } from "wouter";
import { api, unwrap, upload } from "../api/client";
import type { Artifact, NewGoal, Project } from "../api/schema";
import { goalLink } from "../goal/selection";
import { t } from "../i18n";
import { lastProject } from "../model/preferences";
import { askForProject } from "../pages/add-project";
import { RoleChoices, RuntimeSelect } from "../steer/fields";
import { Button, IconButton } from "../ui/button";
import { FileLink } from "../ui/files";
import { Checkbox, Form, Input, type Values } from "../ui/form";
import { Refusal } from "../ui/states";

function read({ text, optional, flag, all }: Values, repo: string, attachments: Artifact[]): NewGoal {
  const usd = optional("usd");
  return {
    repo,
    attachments,
    goal: text("goal"),
    base: optional("base"),
    auto_approve: flag("auto_approve"),
    include_dirty: flag("include_dirty"),
    options: {
      discuss: text("mode") === "discuss",
      quick: text("mode") === "quick",
      roles: all("roles"),
      runtime: optional("runtime"),
      model: optional("model"),
      budget: usd ? { usd: Number(usd) } : undefined,
      take_recommendations: flag("take_recommendations"),
      auto_accept: flag("auto_accept"),
    },
  };
}

const focus = (element: HTMLElement | null) => element?.focus();

export function Composer({ projects, repo }: { projects: Project[]; repo: string }) {
  const [, navigate] = useLocation();
  const picker = useRef<HTMLInputElement>(null);
  const [attachments, setAttachments] = useState<Artifact[]>([]);
  const [expanded, setExpanded] = useState(false);
  const attach = useMutation({
    mutationFn: (files: File[]) => Promise.all(files.map(upload)),
    onSuccess: (added) =>
      setAttachments((old) => [...new Map([...old, ...added].map((file) => [file.sha256, file])).values()]),
  });
  const create = useMutation({
    mutationFn: (body: NewGoal) => unwrap(api.POST("/api/v1/goals", { body })),
    onSuccess: (goal) => navigate(goalLink(goal.id)),
  });

  function take(event: SyntheticEvent, files: FileList | null) {
    if (!files?.length) return;
    event.preventDefault();
    attach.mutate([...files]);
  }

  return (
    <Form className="space-y-3" onSubmit={(values) => create.mutate(read(values, repo, attachments))}>
      <div className="card rounded-xl border-edge shadow-xs has-[textarea:focus]:border-accent">
        <textarea
          ref={focus}
          name="goal"
          required
          aria-label={t("Goal")}
          placeholder={t("Describe the goal. Paste or drop images and logs here.")}
          className="field min-h-32 rounded-xl border-0 p-4 text-[15px] leading-6 outline-none"
          onPaste={(event) => take(event, event.clipboardData.files)}
          onDrop={(event) => take(event, event.dataTransfer.files)}
        />
        <div className="flex flex-wrap items-start gap-2 px-4 pb-2 empty:hidden">
          {attachments.map((file) => (
            <div key={file.sha256} className="flex items-start">
              <FileLink file={file} />
              <IconButton
                label={t("Remove {{name}}", { name: file.name })}
                icon={X}
                onClick={() => setAttachments(attachments.filter((other) => other !== file))}
              />
            </div>
          ))}
        </div>
        <div className="flex flex-wrap items-center gap-1.5 p-2.5">
          <select
            aria-label={t("Project")}
            title={repo}
            className="button max-w-44 truncate"
            value={repo}
            onChange={(event) => lastProject.set(event.target.value)}
          >
            {projects.map((project) => (
              <option key={project.repo} value={project.repo}>
                {projects.some((other) => other !== project && other.name === project.name)
                  ? project.repo
                  : project.name}
              </option>
            ))}
          </select>
          <select name="mode" aria-label={t("How to start")} className="button">
            <option value="plan">{t("Plan first")}</option>
            <option value="discuss">{t("Discuss first")}</option>
            <option value="quick">{t("Quick, with no plan")}</option>
          </select>
          <IconButton label={t("Add a project")} icon={FolderPlus} onClick={askForProject} />
          <IconButton label={t("Attach files")} icon={Paperclip} onClick={() => picker.current?.click()} />
          <input ref={picker} type="file" multiple hidden onChange={(event) => take(event, event.target.files)} />
          <IconButton
            label={t("Options")}
            icon={SlidersHorizontal}
            aria-expanded={expanded}
            onClick={() => setExpanded(!expanded)}
          />
          <Button type="submit" look="primary" className="ml-auto" disabled={create.isPending || attach.isPending}>
            {t("Start")}
            <ArrowRight />
          </Button>
        </div>
        <div hidden={!expanded} className="space-y-3 border-t p-4">
          <Options repo={repo} />
        </div>
      </div>
      <Refusal error={attach.error ?? create.error} />
    </Form>
  );
}

function Options({ repo }: { repo: string }) {
  return (
    <>
      <div className="grid grid-cols-2 gap-3 sm:grid-cols-4">
        <RuntimeSelect />
        <Input label={t("Model")} name="model" placeholder={t("Default")} />
        <Input label={t("Base")} name="base" placeholder="HEAD" />
        <Input
          label={t("Budget in dollars")}
          name="usd"
          type="number"
          min={0.01}
          step="any"
          placeholder={t("Default")}
        />
      </div>
      <RoleChoices repo={repo} />
      <div className="grid gap-x-3 sm:grid-cols-2">
        <Checkbox name="auto_approve" label={t("Approve the plan without asking")} />
        <Checkbox name="include_dirty" label={t("Include uncommitted changes")} />
        <Checkbox name="take_recommendations" label={t("At a deadline, take the recommendation")} />
        <Checkbox name="auto_accept" label={t("Accept when the gates are green")} />
      </div>
    </>
  );
}
