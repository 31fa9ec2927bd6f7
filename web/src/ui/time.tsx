import { useEffect, useState } from "react";
import { formatDuration, formatMoment, formatRelative } from "../model/format";

/** The time, with a new render every `interval` ms; none when it is false. */
export function useNow(interval: number | false) {
  const [, tick] = useState(0);
  useEffect(() => {
    if (!interval) return;
    const timer = setInterval(() => tick(Date.now()), interval);
    return () => clearInterval(timer);
  }, [interval]);
  return Date.now();
}

export function Ago({ at }: { at: number }) {
  return (
    <time dateTime={new Date(at).toISOString()} title={formatMoment(at)} className="whitespace-nowrap">
      {formatRelative(at, useNow(30_000))}
    </time>
  );
}

/** Counts on while there is a start and no end. */
export function Elapsed({ from, to }: { from?: number | null; to?: number | null }) {
  const now = useNow(!!from && !to && 1000);
  return from ? <span className="whitespace-nowrap tabular-nums">{formatDuration((to ?? now) - from)}</span> : null;
}
