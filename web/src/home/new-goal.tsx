import { useQuery } from "@tanstack/react-query";
import { mayOperate } from "../api/access";
import { daemonsQuery, projectsQuery, rolesQuery } from "../api/queries";
import { t } from "../i18n";
import { lastProject } from "../model/preferences";
import { AddProject } from "../pages/add-project";
import { Runtimes } from "../pages/runtimes";
import { Page, Section } from "../ui/layout";
import { Loaded, ReadOnly } from "../ui/states";
import { RoleDot } from "../ui/status";
import { Composer } from "./composer";

export function NewGoal() {
  return (
    <Page title={t("New goal")}>
      <Start />
    </Page>
  );
}

/** From nothing to a first goal: a project, what will work on it, and the goal itself. */
export function Start() {
  const projects = useQuery(projectsQuery);
  const daemons = useQuery(daemonsQuery);
  const remembered = lastProject.useValue();
  const project = projects.data?.find(({ repo }) => repo === remembered) ?? projects.data?.[0];
  if (!mayOperate()) return <ReadOnly />;
  return (
    <div className="mx-auto max-w-2xl space-y-7 md:pt-8">
      <div className="space-y-1.5">
        <h2 className="text-xl font-semibold tracking-tight">
          {project ? t("What should be done?") : t("Welcome to Muster")}
        </h2>
        <p className="text-muted">
          {t("State a goal. Agents plan it, work in parallel and check each other, and you get one tested branch.")}
        </p>
      </div>
      <Loaded query={projects}>
        {(all) =>
          project ? (
            <>
              <Composer projects={all} repo={project.repo} />
              <Section title={t("Roles")}>
                <RoleNames repo={project.repo} />
              </Section>
            </>
          ) : (
            <Section title={t("Add a project")}>
              <AddProject />
            </Section>
          )
        }
      </Loaded>
      <Section title={t("Runtimes")}>
        <Loaded query={daemons}>
          {(all) => {
            const found = all.filter(({ connected }) => connected).flatMap(({ runtimes }) => runtimes);
            return <Runtimes runtimes={[...new Map(found.map((runtime) => [runtime.name, runtime])).values()]} />;
          }}
        </Loaded>
      </Section>
    </div>
  );
}

function RoleNames({ repo }: { repo: string }) {
  return (
    <Loaded query={useQuery(rolesQuery(repo))}>
      {({ roles }) => (
        <ul className="flex flex-wrap gap-1.5">
          {roles.map(({ name, description, color }) => (
            <li key={name} title={description} className="flex items-center gap-1.5 rounded-full border px-2.5 py-0.5">
              <RoleDot color={color} />
              {name}
            </li>
          ))}
        </ul>
      )}
    </Loaded>
  );
}
