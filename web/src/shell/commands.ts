import { ChartColumn, FolderGit2, House, Server, Settings, SquarePen } from "lucide-react";
import { useEffect } from "react";
import { mayOperate } from "../api/access";
import { t } from "../i18n";
import { createStore } from "../model/store";
import type { Command } from "../ui/menu";

const PAGES = [
  { href: "/", label: t("Home"), icon: House },
  { href: "/new", label: t("New goal"), icon: SquarePen },
  { href: "/projects", label: t("Projects"), icon: FolderGit2 },
  { href: "/daemons", label: t("Daemons"), icon: Server },
  { href: "/usage", label: t("Usage"), icon: ChartColumn },
  { href: "/settings", label: t("Settings"), icon: Settings },
];

export const pages = () => PAGES.filter(({ href }) => href !== "/new" || mayOperate());

export const paletteOpen = createStore(false);

/** What can be done to the things on screen. */
export const pageCommands = { goal: createStore<Command[]>([]), subtask: createStore<Command[]>([]) };

/** Offers commands in the palette while the calling component is on screen. */
export function useCommands(scope: keyof typeof pageCommands, commands: Command[]) {
  useEffect(() => {
    pageCommands[scope].set(commands);
    return () => pageCommands[scope].set([]);
  }, [scope, commands]);
}
