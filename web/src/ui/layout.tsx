import clsx from "clsx";
import { ChevronRight } from "lucide-react";
import { type ReactNode, useEffect, useState, useSyncExternalStore } from "react";

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Muster`;
  }, [title]);
}

/** Below Tailwind's `lg`. */
const NARROW = "(width < 64rem)";

function watchWidth(onChange: () => void) {
  const query = matchMedia(NARROW);
  query.addEventListener("change", onChange);
  return () => query.removeEventListener("change", onChange);
}

export const useNarrow = () => useSyncExternalStore(watchWidth, () => matchMedia(NARROW).matches);

export function Page({ title, aside, children }: { title: string; aside?: ReactNode; children: ReactNode }) {
  useTitle(title);
  return (
    <>
      <header className="flex h-12 shrink-0 items-center justify-between gap-3 border-b px-4">
        <h1 className="shrink-0 text-[15px] font-semibold">{title}</h1>
        <div className="flex min-w-0 items-center gap-2">{aside}</div>
      </header>
      <Scroller label={title}>
        <div className="mx-auto max-w-5xl space-y-7 p-4 md:p-7">{children}</div>
      </Scroller>
    </>
  );
}

/** Fills the rest of a column and scrolls, by keyboard too. */
export function Scroller({ label, children }: { label: string; children: ReactNode }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
    <section aria-label={label} tabIndex={0} className="relative min-h-0 flex-1 overflow-auto">
      {children}
    </section>
  );
}

export function Section({ title, count, children }: { title: string; count?: number; children: ReactNode }) {
  return (
    <section className="min-w-0 space-y-2.5">
      <h2 className="flex gap-2 font-semibold">
        {title}
        {count !== undefined && <span className="font-normal text-muted tabular-nums">{count}</span>}
      </h2>
      {children}
    </section>
  );
}

interface FoldProps {
  summary: ReactNode;
  open?: boolean;
  onToggle?: (open: boolean) => void;
  className?: string;
  children: ReactNode;
}

/** A disclosure whose content is drawn, and so loaded, only while it is open. */
export function Fold({ summary, open: initial = false, onToggle, className, children }: FoldProps) {
  const [open, setOpen] = useState(initial);
  return (
    <details
      open={open}
      onToggle={(event) => {
        if (event.target !== event.currentTarget) return;
        setOpen(event.currentTarget.open);
        onToggle?.(event.currentTarget.open);
      }}
    >
      <summary className={clsx("flex min-h-6 list-none items-center gap-2", className)}>
        <ChevronRight className={clsx("size-3.5 text-muted transition-transform", open && "rotate-90")} />
        {summary}
      </summary>
      {open && children}
    </details>
  );
}
