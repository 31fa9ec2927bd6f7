import { useInfiniteQuery } from "@tanstack/react-query";
import { Command as Cmdk } from "cmdk";
import { Languages, Moon, Sun } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useLocation } from "wouter";
import { goalsQuery } from "../api/queries";
import { goalLink } from "../goal/selection";
import { language, setLanguage, t } from "../i18n";
import { theme } from "../model/preferences";
import type { Command } from "../ui/menu";
import { GoalIcon } from "../ui/status";
import { pageCommands, pages, paletteOpen } from "./commands";

const MAX_GOALS = 8;
const close = () => paletteOpen.set(false);

export default function Search() {
  const [, navigate] = useLocation();
  const [text, setText] = useState("");
  const goals = useInfiniteQuery(goalsQuery({ q: text.trim() || undefined })).data?.slice(0, MAX_GOALS) ?? [];
  const other = language === "en" ? { code: "zh-CN", label: "简体中文" } : { code: "en", label: "English" };
  const items = (commands: Command[]) =>
    commands.map(({ label, icon: Icon, run }) => (
      <Item key={label} value={label} run={run}>
        <Icon className="text-muted" />
        {label}
      </Item>
    ));
  return (
    <Cmdk label={t("Commands")} loop vimBindings={false}>
      <Cmdk.Input
        autoFocus
        value={text}
        onValueChange={setText}
        placeholder={t("Type a command or search for a goal")}
        className="h-12 w-full border-b px-4 text-[15px] outline-none"
      />
      <Cmdk.List className="max-h-[min(26rem,60dvh)] scroll-py-1.5 overflow-auto p-1.5">
        <Cmdk.Empty className="py-8 text-center text-muted">{t("Nothing matches")}</Cmdk.Empty>
        <Group heading={t("This subtask")}>{items(pageCommands.subtask.useValue())}</Group>
        <Group heading={t("This goal")}>{items(pageCommands.goal.useValue())}</Group>
        <Group heading={t("Go to")}>
          {items(pages().map((page) => ({ ...page, run: () => navigate(page.href) })))}
        </Group>
        <Group heading={t("Goals")}>
          {goals.map((goal) => (
            <Item key={goal.id} value={`${goal.title} ${goal.id}`} run={() => navigate(goalLink(goal.id))}>
              <GoalIcon goal={goal} />
              <span className="truncate">{goal.title}</span>
            </Item>
          ))}
        </Group>
        <Group heading={t("Settings")}>
          {items([
            { label: t("Light theme"), icon: Sun, run: () => theme.set("light") },
            { label: t("Dark theme"), icon: Moon, run: () => theme.set("dark") },
            { label: other.label, icon: Languages, run: () => setLanguage(other.code) },
          ])}
        </Group>
      </Cmdk.List>
    </Cmdk>
  );
}

function Group({ heading, children }: { heading: string; children: ReactNode[] }) {
  if (children.length === 0) return null;
  return <Cmdk.Group heading={<p className="px-2.5 pt-2 pb-1 text-xs text-muted">{heading}</p>}>{children}</Cmdk.Group>;
}

function Item({ value, run, children }: { value: string; run: () => void; children: ReactNode }) {
  function select() {
    close();
    run();
  }
  return (
    <Cmdk.Item value={value} onSelect={select} className="menu-item">
      {children}
    </Cmdk.Item>
  );
}
