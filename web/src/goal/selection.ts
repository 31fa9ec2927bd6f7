import { useLocation, useSearchParams } from "wouter";

/** What a goal's page shows. It is all in the address, so any view can be linked to. */
interface Selection {
  view?: string;
  subtask?: string;
  task?: string;
  tab?: string;
}

export function goalLink(id: string, selection: Selection = {}) {
  const query = new URLSearchParams(Object.entries(selection).filter(([, value]) => value));
  return `/goals/${id}${query.size > 0 ? `?${query}` : ""}`;
}

export function useSelection(id: string) {
  const [params] = useSearchParams();
  const [, navigate] = useLocation();
  const [view, subtask, task, tab] = ["view", "subtask", "task", "tab"].map((name) => params.get(name) ?? undefined);
  const selection: Selection = { view, subtask, task, tab };
  /** The address of a subtask or task, or with neither, of the overview. */
  const link = (target: Selection) => goalLink(id, { view, ...target });
  return {
    ...selection,
    link,
    open: (target: Selection) => navigate(link(target)),
    /** Changes a tab or an attempt without adding to the browser's history. */
    adjust: (change: Selection) => navigate(goalLink(id, { ...selection, ...change }), { replace: true }),
  };
}
