import type { Usage } from "../api/schema";
import { language, t } from "../i18n";

const compact = new Intl.NumberFormat(language, { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat(language, { style: "narrow" });
const moment = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "medium" });
const clock = new Intl.DateTimeFormat(language, { timeStyle: "medium", hourCycle: "h23" });

export const formatCount = (count: number) => compact.format(count);
export const formatMoment = (at: number) => moment.format(at);
export const formatClock = (at: number) => clock.format(at);
export const formatMoney = (usd: number) => (usd > 0 && usd < 0.005 ? "<$0.01" : `$${usd.toFixed(2)}`);

/** The tokens that count against a budget. */
export const tokens = (usage: Usage) => usage.input_tokens + usage.output_tokens;

export function formatDuration(ms: number) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  const seconds = Math.floor(ms / 1000);
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function formatRelative(at: number, now: number) {
  const minutes = Math.trunc((at - now) / 60_000);
  if (minutes === 0) return t("now");
  if (Math.abs(minutes) < 60) return relative.format(minutes, "minute");
  const hours = Math.trunc(minutes / 60);
  return Math.abs(hours) < 24 ? relative.format(hours, "hour") : relative.format(Math.trunc(hours / 24), "day");
}

/** Empty when no model was called. A cost that is not known is never shown as zero. */
export function formatCost(usage: Usage) {
  if (usage.cost_usd == null) return tokens(usage) > 0 ? t("cost unknown") : "";
  const cost = formatMoney(usage.cost_usd) + (usage.cost_incomplete ? "+" : "");
  return usage.cost_estimated ? t("{{cost}} est.", { cost }) : cost;
}

export const formatTokens = (usage: Usage) =>
  tokens(usage) > 0 ? t("{{amount}} tokens", { amount: formatCount(tokens(usage)) }) : "";

export const formatUsage = (usage: Usage) => dotted(formatTokens(usage), formatCost(usage));

/** Joins the parts that are present. */
export const dotted = (...parts: (string | false | null | undefined)[]) => parts.filter(Boolean).join(" · ");

export const baseName = (path: string) => path.split("/").findLast(Boolean) ?? path;
