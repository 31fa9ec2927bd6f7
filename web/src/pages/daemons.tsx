import { useQuery } from "@tanstack/react-query";
import { Server } from "lucide-react";
import { isAdmin } from "../api/access";
import { api, unwrap } from "../api/client";
import { daemonsQuery } from "../api/queries";
import type { Daemon } from "../api/schema";
import { t } from "../i18n";
import { baseName, dotted, formatMoment } from "../model/format";
import { ask } from "../ui/ask";
import { Button, CommandLine } from "../ui/button";
import { Page } from "../ui/layout";
import { Empty, Loaded } from "../ui/states";
import { Badge, Progress } from "../ui/status";
import { attempt } from "../ui/toast";
import { Runtimes } from "./runtimes";

export default function Daemons() {
  return (
    <Page title={t("Daemons")}>
      <Loaded query={useQuery(daemonsQuery)}>
        {(daemons) =>
          daemons.length > 0 ? (
            daemons.map((daemon) => <Machine key={daemon.id} daemon={daemon} />)
          ) : (
            <Empty icon={Server} title={t("No daemon has connected")}>
              <p>{t("A daemon runs the agents. Start one in a repository:")}</p>
              <CommandLine text="muster daemon --repo ." />
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Machine({ daemon }: { daemon: Daemon }) {
  const params = { path: { id: daemon.id } };
  const resume = () => attempt(unwrap(api.DELETE("/api/v1/daemons/{id}/drain", { params })));
  const drain = () =>
    ask({
      title: t("Drain"),
      description: t("The daemon finishes its running tasks and takes no new ones."),
      submit: () => unwrap(api.POST("/api/v1/daemons/{id}/drain", { params })),
    });
  return (
    <section className="space-y-2.5">
      <div className="flex flex-wrap items-center gap-x-3 gap-y-2">
        <div className="min-w-0 flex-[1_1_18rem]">
          <div className="flex items-center gap-2">
            <h2 className="truncate font-semibold">{daemon.name}</h2>
            {daemon.connected ? <Badge tone="good">{t("Connected")}</Badge> : <Badge tone="bad">{t("Offline")}</Badge>}
            {daemon.draining && <Badge tone="warn">{t("Draining")}</Badge>}
          </div>
          <p className="text-xs text-muted">
            {dotted(
              `Muster ${daemon.version}`,
              daemon.repos.map(baseName).join(", "),
              daemon.labels.join(", "),
              !daemon.connected && t("last seen {{time}}", { time: formatMoment(daemon.seen_at) }),
            )}
          </p>
        </div>
        <span className="flex items-center gap-2 text-xs text-muted">
          {t("Slots in use")}
          <Progress label={t("Slots in use")} done={daemon.running} total={daemon.slots} />
        </span>
        {isAdmin() &&
          daemon.connected &&
          (daemon.draining ? (
            <Button onClick={resume}>{t("Resume")}</Button>
          ) : (
            <Button onClick={drain}>{t("Drain")}</Button>
          ))}
      </div>
      <Runtimes runtimes={daemon.runtimes} />
    </section>
  );
}
