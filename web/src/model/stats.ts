import type { StatsRow } from "../api/schema";
import { NO_USAGE } from "./events";
import { tokens } from "./format";

const DAY_MS = 86_400_000;

/** The sum of some rows. Its cost is marked as a lower bound if any tokens have no price. */
export function total(rows: StatsRow[], name = ""): StatsRow {
  const sum = (pick: (row: StatsRow) => number) => rows.reduce((all, row) => all + pick(row), 0);
  const usages = rows.map((row) => row.usage);
  return {
    name,
    tasks: sum((row) => row.tasks),
    first_attempts: sum((row) => row.first_attempts),
    first_passes: sum((row) => row.first_passes),
    duration_ms: sum((row) => row.duration_ms),
    usage: {
      ...NO_USAGE,
      input_tokens: sum((row) => row.usage.input_tokens),
      output_tokens: sum((row) => row.usage.output_tokens),
      cost_usd: usages.some((usage) => usage.cost_usd != null) ? sum((row) => row.usage.cost_usd ?? 0) : null,
      cost_incomplete: usages.some((usage) => usage.cost_incomplete || (usage.cost_usd == null && tokens(usage) > 0)),
      cost_estimated: usages.some((usage) => usage.cost_estimated),
    },
  };
}

/** A row for each of the last `days` UTC days, idle ones included. */
export function everyDay(rows: StatsRow[], days: number, now: number): StatsRow[] {
  return Array.from({ length: days }, (_, index) => {
    const name = new Date(now - (days - 1 - index) * DAY_MS).toISOString().slice(0, 10);
    return rows.find((row) => row.name === name) ?? total([], name);
  });
}
