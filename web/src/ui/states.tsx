import type { UseQueryResult } from "@tanstack/react-query";
import clsx from "clsx";
import { CircleAlert, Eye, Info, type LucideIcon, TriangleAlert } from "lucide-react";
import { Component, type ReactNode, Suspense } from "react";
import { t } from "../i18n";
import { Button } from "./button";

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="mx-auto flex max-w-sm flex-col items-center gap-2 px-4 py-14 text-center text-muted">
      <span className="mb-1 rounded-xl border bg-sunken p-2.5">
        <Icon className="size-5" />
      </span>
      <p className="font-medium text-ink">{title}</p>
      {children}
    </div>
  );
}

export function Loading() {
  return (
    <div role="status" aria-label={t("Loading")} className="space-y-3 p-4 motion-safe:animate-pulse">
      {["w-2/5", "w-4/5", "w-3/5"].map((width) => (
        <div key={width} className={clsx("h-3.5 rounded bg-hover", width)} />
      ))}
    </div>
  );
}

export function Failure({ error, retry }: { error: Error; retry: () => void }) {
  return (
    <Empty icon={CircleAlert} title={t("This could not be loaded")}>
      <p role="alert" className="wrap-anywhere">
        {error.message}
      </p>
      <Button onClick={retry}>{t("Try again")}</Button>
    </Empty>
  );
}

/** Draws a query's data, or why there is none. Data that could not be refreshed stays on screen. */
export function Loaded<T>({
  query,
  children,
}: {
  query: Pick<UseQueryResult<T>, "data" | "error"> & { refetch: () => unknown };
  children: (data: T) => ReactNode;
}) {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Failure error={query.error} retry={() => query.refetch()} /> : <Loading />;
}

const CALLOUTS = {
  info: { icon: Info, box: "bg-sunken", mark: "text-muted" },
  warn: { icon: TriangleAlert, box: "border-warn/25 bg-warn/6", mark: "text-warn" },
  bad: { icon: CircleAlert, box: "border-bad/25 bg-bad/6", mark: "text-bad" },
};

export function Callout({ tone, children }: { tone: keyof typeof CALLOUTS; children: ReactNode }) {
  const { icon: Icon, box, mark } = CALLOUTS[tone];
  return (
    <div className={clsx("flex gap-2.5 rounded-lg border px-3 py-2", box)}>
      <Icon className={clsx("mt-0.5", mark)} />
      <div className="min-w-0 flex-1 space-y-2 whitespace-pre-wrap wrap-anywhere">{children}</div>
    </div>
  );
}

/** Why a form was refused. */
export function Refusal({ error }: { error: Error | null }) {
  if (!error) return null;
  return (
    <div role="alert">
      <Callout tone="bad">{error.message}</Callout>
    </div>
  );
}

/** Keeps a part that is still loading, or that threw, from taking the page with it. */
export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (this.state.error) return <Failure error={this.state.error} retry={() => location.reload()} />;
    return <Suspense fallback={<Loading />}>{this.props.children}</Suspense>;
  }
}

/** In place of a form that a viewer could not send. */
export function ReadOnly() {
  return (
    <Empty icon={Eye} title={t("You have view-only access")}>
      <p>{t("To start goals, ask for a token with operator access.")}</p>
    </Empty>
  );
}
