import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { Search } from "lucide-react";
import { Link, useLocation } from "wouter";
import { goalsQuery, inboxQuery } from "../api/queries";
import { goalLink } from "../goal/selection";
import { inboxSize } from "../home/inbox";
import { t } from "../i18n";
import logo from "../logo.svg";
import { GoalIcon } from "../ui/status";
import { pages, paletteOpen } from "./commands";

const RECENT = 12;
const ITEM = "menu-item relative font-medium text-muted hover:text-ink md:hover:bg-hover";
const CURRENT = "aria-[current=true]:text-ink md:aria-[current=true]:bg-hover";

export const MODIFIER = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";

/** A column on a wide screen, and a bar of tabs at the foot of a phone's. */
export function Sidebar() {
  const [path] = useLocation();
  const inbox = useQuery(inboxQuery).data;
  const waiting = inbox ? inboxSize(inbox) : 0;
  const goals = useInfiniteQuery(goalsQuery({})).data?.slice(0, RECENT) ?? [];
  return (
    <nav
      aria-label="Muster"
      className="flex shrink-0 gap-px overflow-y-auto max-md:border-t md:w-56 md:flex-col md:p-2.5"
    >
      <p className="flex h-11 shrink-0 items-center gap-2 px-2 text-[15px] font-semibold max-md:hidden">
        <img src={logo} alt="" className="size-5" />
        Muster
      </p>
      <button type="button" className={`${ITEM} max-md:hidden`} onClick={() => paletteOpen.set(true)}>
        <Search />
        {t("Search")}
        <kbd className="ml-auto">{MODIFIER} K</kbd>
      </button>
      {pages().map(({ href, label, icon: Icon }) => (
        <Link
          key={href}
          href={href}
          aria-current={path === href}
          className={`${ITEM} ${CURRENT} whitespace-nowrap max-md:flex-1 max-md:flex-col max-md:gap-0 max-md:px-0 max-md:pt-2 max-md:pb-1 max-md:text-[10px]`}
        >
          <Icon />
          {label}
          {href === "/" && waiting > 0 && (
            <span className="ml-auto min-w-4 rounded-full bg-brand px-1 text-center text-[10px] leading-4 text-white max-md:absolute max-md:top-1 max-md:left-[55%]">
              {waiting}
            </span>
          )}
        </Link>
      ))}
      {goals.length > 0 && (
        <div className="mt-5 space-y-px max-md:hidden">
          <p className="px-2.5 pb-1 text-xs text-muted">{t("Recent goals")}</p>
          {goals.map((goal) => (
            <Link
              key={goal.id}
              href={goalLink(goal.id)}
              title={goal.title}
              aria-current={path.startsWith(goalLink(goal.id))}
              className={`${ITEM} ${CURRENT} font-normal`}
            >
              <GoalIcon goal={goal} />
              <span className="truncate">{goal.title}</span>
            </Link>
          ))}
        </div>
      )}
    </nav>
  );
}
