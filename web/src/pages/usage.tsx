import { useQuery } from "@tanstack/react-query";
import { ChartColumn } from "lucide-react";
import { useSearchParams } from "wouter";
import { statsQuery } from "../api/queries";
import type { Stats, StatsRow } from "../api/schema";
import { t } from "../i18n";
import { formatCost, formatCount, formatDuration, formatMoney, tokens } from "../model/format";
import { everyDay, total } from "../model/stats";
import { Page, Section } from "../ui/layout";
import { Empty, Loaded } from "../ui/states";

const PERIODS = [7, 30, 90];

const passRate = (row: StatsRow) =>
  row.first_attempts > 0 ? `${Math.round((100 * row.first_passes) / row.first_attempts)}%` : "–";

const cost = ({ usage }: StatsRow) =>
  usage.cost_usd == null && tokens(usage) > 0 ? t("Unknown") : formatCost(usage) || "–";

export default function Usage() {
  const [params, setParams] = useSearchParams();
  const days = PERIODS.find((period) => String(period) === params.get("days")) ?? 30;
  const period = (
    <select
      aria-label={t("Period")}
      className="button"
      value={days}
      onChange={(event) => setParams({ days: event.target.value })}
    >
      {PERIODS.map((n) => (
        <option key={n} value={n}>
          {t("Last {{n}} days", { n })}
        </option>
      ))}
    </select>
  );
  return (
    <Page title={t("Usage")} aside={period}>
      <Loaded query={useQuery(statsQuery(days))}>{(stats) => <Report stats={stats} days={days} />}</Loaded>
    </Page>
  );
}

function Report({ stats, days }: { stats: Stats; days: number }) {
  if (stats.by_day.length === 0) return <Empty icon={ChartColumn} title={t("No work was done in this period")} />;
  const sum = total(stats.by_day);
  const daily = everyDay(stats.by_day, days, Date.now());
  const figures = [
    [t("Cost"), cost(sum)],
    [t("Tokens"), formatCount(tokens(sum.usage))],
    [t("Tasks"), formatCount(sum.tasks)],
    [t("Passed first time"), passRate(sum)],
  ];
  return (
    <>
      <dl className="grid grid-cols-2 gap-3 lg:grid-cols-4">
        {figures.map(([label, value]) => (
          <div key={label} className="card px-4 py-3">
            <dt className="text-xs text-muted">{label}</dt>
            <dd className="mt-1 text-xl font-semibold tracking-tight tabular-nums">{value}</dd>
          </div>
        ))}
      </dl>
      <div className="grid gap-x-3 gap-y-7 lg:grid-cols-2">
        <Columns
          title={t("Tokens by day (UTC)")}
          rows={daily}
          value={(row) => tokens(row.usage)}
          format={formatCount}
        />
        {sum.usage.cost_usd == null ? (
          <Columns title={t("Tasks by day (UTC)")} rows={daily} value={(row) => row.tasks} format={formatCount} />
        ) : (
          <Columns
            title={t("Known cost by day (UTC)")}
            rows={daily}
            value={(row) => row.usage.cost_usd ?? 0}
            format={formatMoney}
          />
        )}
      </div>
      <Breakdown title={t("Roles")} rows={stats.by_role} />
      <Breakdown title={t("Runtimes")} rows={stats.by_runtime} />
      <Breakdown title={t("Models")} rows={stats.by_model} />
    </>
  );
}

interface ColumnsProps {
  title: string;
  rows: StatsRow[];
  value: (row: StatsRow) => number;
  format: (value: number) => string;
}

function Columns({ title, rows, value, format }: ColumnsProps) {
  const peak = Math.max(...rows.map(value));
  const label = (row: StatsRow) => `${row.name}: ${format(value(row))}`;
  return (
    <Section title={title}>
      <div className="card p-4 text-xs text-muted">
        <p>{format(peak)}</p>
        <div
          role="img"
          aria-label={[title, ...rows.filter(value).map(label)].join("; ")}
          className="my-1 flex h-36 gap-px border-y [border-top-style:dashed]"
        >
          {rows.map((row) => (
            <div key={row.name} title={label(row)} className="flex flex-1 items-end hover:bg-hover">
              <div
                className="w-full rounded-t-sm bg-accent"
                style={{ height: `${(100 * value(row)) / (peak || 1)}%` }}
              />
            </div>
          ))}
        </div>
        <p className="flex justify-between">
          <span>{rows[0]?.name}</span>
          <span>{rows.at(-1)?.name}</span>
        </p>
      </div>
    </Section>
  );
}

function Breakdown({ title, rows }: { title: string; rows: StatsRow[] }) {
  if (rows.length === 0) return null;
  const peak = Math.max(1, ...rows.map((row) => tokens(row.usage)));
  return (
    <Section title={title}>
      <div className="card">
        <table className="w-full table-fixed text-right tabular-nums [&_:is(td,th)]:px-2 [&_:is(td,th)]:py-2 sm:[&_:is(td,th)]:px-3.5">
          <thead className="text-xs text-muted [&_th]:font-normal">
            <tr>
              <th className="w-1/3 text-left sm:w-1/5">{t("Name")}</th>
              <th className="sm:w-1/4">{t("Tokens")}</th>
              <th className="max-sm:hidden">{t("Tasks")}</th>
              <th>{t("Passed first time")}</th>
              <th className="max-sm:hidden">{t("Time")}</th>
              <th>{t("Cost")}</th>
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <tr key={row.name} className="border-t">
                <th scope="row" title={row.name} className="truncate text-left font-medium normal-nums">
                  {row.name}
                </th>
                <td>
                  <span className="flex items-center justify-end gap-2">
                    <span className="flex-1 max-sm:hidden">
                      <span
                        className="block h-1.5 rounded-full bg-accent"
                        style={{ width: `${(100 * tokens(row.usage)) / peak}%` }}
                      />
                    </span>
                    <span className="w-12">{formatCount(tokens(row.usage))}</span>
                  </span>
                </td>
                <td className="max-sm:hidden">{row.tasks}</td>
                <td>{passRate(row)}</td>
                <td className="max-sm:hidden">{formatDuration(row.duration_ms)}</td>
                <td>{cost(row)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </Section>
  );
}
