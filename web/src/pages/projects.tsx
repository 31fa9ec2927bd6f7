import { useQuery } from "@tanstack/react-query";
import { FolderGit2, Plus } from "lucide-react";
import { Link, useSearchParams } from "wouter";
import { mayOperate } from "../api/access";
import { api, unwrap } from "../api/client";
import { claimsQuery, projectsQuery, rolesQuery } from "../api/queries";
import type { Claim, RolePool } from "../api/schema";
import { t } from "../i18n";
import { dotted, formatMoment } from "../model/format";
import { ask } from "../ui/ask";
import { Button } from "../ui/button";
import { Fold, Page, Section } from "../ui/layout";
import { Callout, Loaded } from "../ui/states";
import { Badge, RoleDot } from "../ui/status";
import { Prose } from "../ui/text";
import { AddProject, askForProject } from "./add-project";

export default function Projects() {
  const projects = useQuery(projectsQuery);
  const [params] = useSearchParams();
  const current = projects.data?.find(({ repo }) => repo === params.get("repo")) ?? projects.data?.[0];
  const add = mayOperate() && (
    <Button icon={Plus} onClick={askForProject}>
      {t("Add a project")}
    </Button>
  );
  return (
    <Page title={t("Projects")} aside={add}>
      <Loaded query={projects}>
        {(all) =>
          current ? (
            <>
              <div className="grid grid-cols-1 gap-3 sm:grid-cols-2">
                {all.map(({ repo, name, daemons }) => (
                  <Link
                    key={repo}
                    href={`/projects?${new URLSearchParams({ repo })}`}
                    aria-current={repo === current.repo}
                    className="card row aria-[current=true]:border-accent"
                  >
                    <FolderGit2 className="text-muted" />
                    <span className="min-w-0 flex-1">
                      <span className="block truncate font-medium">{name}</span>
                      <span className="block truncate text-xs text-muted">{repo}</span>
                    </span>
                    {daemons.length === 0 && <Badge tone="warn">{t("Offline")}</Badge>}
                  </Link>
                ))}
              </div>
              <Details repo={current.repo} />
            </>
          ) : (
            <AddProject />
          )
        }
      </Loaded>
    </Page>
  );
}

function Details({ repo }: { repo: string }) {
  const roles = useQuery(rolesQuery(repo));
  const claims = useQuery(claimsQuery(repo)).data ?? [];
  return (
    <>
      <Section title={t("Roles")} count={roles.data?.roles.length}>
        <p className="text-muted">
          {t("Read from .claude/agents, roles and agents in the repository, afresh for each goal.")}
        </p>
        <Loaded query={roles}>{(pool) => <Roles pool={pool} />}</Loaded>
      </Section>
      {claims.length > 0 && (
        <Section title={t("Claimed files")} count={claims.length}>
          <ul className="rows">
            {claims.map((claim) => (
              <ClaimRow key={claim.id} claim={claim} />
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}

function Roles({ pool }: { pool: RolePool }) {
  return (
    <>
      <div className="rows">
        {pool.roles.map((role) => (
          <Fold
            key={role.name}
            className="row hover:bg-hover/60"
            summary={
              <>
                <span className="min-w-0 flex-1">
                  <span className="flex items-center gap-2 font-medium">
                    <RoleDot color={role.color} />
                    {role.name}
                  </span>
                  <span className="line-clamp-2 text-xs text-muted">{role.description}</span>
                </span>
                <Badge tone={role.source === "builtin" ? "muted" : "accent"}>
                  {role.source === "builtin" ? t("Built in") : t("Project")}
                </Badge>
              </>
            }
          >
            <div className="space-y-2 border-t bg-sunken px-4 py-3">
              <p className="log text-muted">{dotted(role.source, role.model, role.tools?.join(", "))}</p>
              <Prose text={role.instructions} />
            </div>
          </Fold>
        ))}
      </div>
      {pool.skipped.map(({ source, reason }) => (
        <Callout key={source} tone="warn">
          {t("Skipped {{source}}: {{reason}}", { source, reason })}
        </Callout>
      ))}
    </>
  );
}

function ClaimRow({ claim }: { claim: Claim }) {
  const release = () =>
    ask({
      title: t("Release"),
      description: t("Subtasks that wait for these files may start."),
      submit: () => unwrap(api.DELETE("/api/v1/claims/{id}", { params: { path: { id: claim.id } } })),
    });
  return (
    <li className="row">
      <div className="min-w-0 flex-1">
        <p className="log">{claim.paths.join(" ")}</p>
        <p className="text-xs text-muted">
          {dotted(
            claim.holder,
            claim.note,
            !!claim.expires_at && t("until {{time}}", { time: formatMoment(claim.expires_at) }),
          )}
        </p>
      </div>
      {!claim.goal && mayOperate() && <Button onClick={release}>{t("Release")}</Button>}
    </li>
  );
}
