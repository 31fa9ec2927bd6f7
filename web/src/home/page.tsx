import { useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { Plus, SearchX } from "lucide-react";
import { useRef } from "react";
import { Link, useSearchParams } from "wouter";
import { mayOperate } from "../api/access";
import { goalsQuery, inboxQuery } from "../api/queries";
import type { GoalHead } from "../api/schema";
import { t } from "../i18n";
import { isFinished } from "../model/events";
import { Button } from "../ui/button";
import { useKeys } from "../ui/keys";
import { Page, Section } from "../ui/layout";
import { Empty, Loaded } from "../ui/states";
import { GoalRow } from "./goal-row";
import { NeedsYou } from "./inbox";
import { Start } from "./new-goal";

/** Asked for apart from the rest, so that an old goal which still runs is never pages down. */
const UNFINISHED = "discussing,planning,awaiting_approval,running,paused";

function moveFocus(by: number) {
  const rows = [...document.querySelectorAll<HTMLElement>("[data-goal]")];
  rows[rows.indexOf(document.activeElement as HTMLElement) + by]?.focus();
}

export function Home() {
  const [params, setParams] = useSearchParams();
  const text = params.get("q") ?? "";
  const q = text.trim() || undefined;
  const search = useRef<HTMLInputElement>(null);
  const inbox = useQuery(inboxQuery).data;
  const all = useInfiniteQuery(goalsQuery({ q }));
  const unfinished = useInfiniteQuery(goalsQuery({ q, status: UNFINISHED }));
  const running = unfinished.data ?? [];
  useKeys({ "/": () => search.current?.focus(), j: () => moveFocus(1), k: () => moveFocus(-1) });
  const aside = (
    <>
      <input
        ref={search}
        type="search"
        aria-label={t("Search goals")}
        placeholder={t("Search goals")}
        className="field min-h-7.5 w-56"
        value={text}
        onChange={(event) => setParams(event.target.value ? { q: event.target.value } : {}, { replace: true })}
      />
      {mayOperate() && (
        <Link href="/new" className="button button-primary max-sm:hidden">
          <Plus />
          {t("New goal")}
        </Link>
      )}
    </>
  );
  return (
    <Page title={t("Home")} aside={aside}>
      {inbox && !q && <NeedsYou inbox={inbox} goals={running} />}
      <Loaded query={all}>
        {(goals) => {
          if (goals.length === 0)
            return q ? <Empty icon={SearchX} title={t("Nothing matches")} /> : !all.isPlaceholderData && <Start />;
          return (
            <>
              <Goals title={t("In progress")} goals={running} pages={unfinished} />
              <Goals title={t("Finished")} goals={goals.filter(({ status }) => isFinished(status))} pages={all} />
            </>
          );
        }}
      </Loaded>
    </Page>
  );
}

interface Pages {
  hasNextPage: boolean;
  fetchNextPage: () => unknown;
}

function Goals({ title, goals, pages }: { title: string; goals: GoalHead[]; pages: Pages }) {
  if (goals.length === 0 && !pages.hasNextPage) return null;
  return (
    <Section title={title} count={pages.hasNextPage ? undefined : goals.length}>
      <div className="rows empty:hidden">
        {goals.map((goal) => (
          <GoalRow key={goal.id} goal={goal} />
        ))}
      </div>
      {pages.hasNextPage && <Button onClick={() => pages.fetchNextPage()}>{t("Show older")}</Button>}
    </Section>
  );
}
